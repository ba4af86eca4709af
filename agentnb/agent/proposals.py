"""What a reply can be: an answer, a look, words, a plan, a question or an objection."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from agentnb.agent.replies import OTHERWISE, UnusableReply, blocks, does_something, python_code, tagged
from agentnb.agent.thoughts import without_reasoning
from agentnb.cell.syntax import tree_of
from agentnb.record import Plan, Reading
from agentnb.text.phrases import clip
from agentnb.text.words import is_unspaced

_LONGEST_PROSE, _LONGEST_WORDS = 4000, 12_000  # characters
_MOST_ASSUMPTIONS = 10
_LOOK = re.compile(r"(?i)\s*#[ \t]*look[ \t]*(?:[.:].*)?\n")
# With more words it may also begin an answer, and does so with a capital: `# Look up the price`.
_MAYBE_LOOK = re.compile(r"\s*#[ \t]*look\b")
_REMARK = re.compile(r"\s*\w+ \(.*\)\s*")  # "Yes (mostly)" parses as a call
# Models dress a keyword in bullets, numbers and bold.
_LEAD = r"(?m)^[ \t>*_#\d.)-]*"
_QUESTION = re.compile(_LEAD + r"(?:QUESTION|Question)[*_ ]*[:\uff1a][*_\s]*((?s:.+))")
_ASSUMPTION = re.compile(
    _LEAD + r"(?:ASSUMPTIONS?|Assumptions?)[*_ \d]*[:\uff1a][*_ \t]*(.+|(?:\n[ \t]*(?:[-*]|\d+\.) .+)+)\n?"
)
_NEEDS_PLAN = re.compile(r"\W*NEEDS A PLAN[*_ ]*[:\uff1a][*_\s]*((?s:.+))")
_CONTRADICTION = re.compile(_LEAD + r"CONTRADICTION[*_ ]*[:\uff1a][*_ \t]*(.*)")
_NOTHING = re.compile(r"(?i)\W*(?:none|n/a)?\W*")
_FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,}).*?(?:\1[ \t]*$|\Z)")


@dataclass(frozen=True)
class Answer:
    text: str
    origin: Literal["model", "replay", "earlier"] = "model"
    assumptions: Sequence[str] = ()
    prose: str = ""
    readings: Sequence[Reading] = ()  # not yet run
    no_repair: str = ""  # why the run ends if this fails


@dataclass(frozen=True)
class LookRequest:
    code: str


@dataclass(frozen=True)
class Words:
    text: str
    readings: Sequence[Reading] = ()  # of the result that the words are about
    needs_plan: bool = False  # they say why one step cannot do the task


@dataclass(frozen=True)
class Planned:
    plan: Plan


@dataclass(frozen=True)
class Question:
    text: str


@dataclass(frozen=True)
class Objection:
    reason: str  # why no answer could meet both the task and the tests


Proposal = Answer | LookRequest | Words | Planned | Question | Objection


def proposal_in(
    reply: str,
    wanted: tuple[str, ...] = (),
    prepare: Callable[[str], str] = str,
    *,
    may_look: bool = True,
    may_talk: bool = False,
    has_result: bool = False,
    only_words: bool = False,
    is_asked_again: bool = False,
) -> Proposal:
    """Read a reply to a request for code that defines `wanted`. Answers and readings pass `prepare`."""
    reply = without_reasoning(reply)
    fenced = [block.text for block in blocks(reply)]
    code = fenced or [block.text for block in tagged(reply)]
    looks = [text for text in code if _LOOK.match(text) or (may_look and _MAYBE_LOOK.match(text))]
    if asked := looks or _bare_look(reply):
        if may_look:
            return LookRequest("\n".join(asked).strip())
        if len(looks) == len(code):
            raise UnusableReply("there are no looks left, so answer with what you have seen")
    if reply.strip() and (only_words or (may_talk and _is_remark(reply))):
        return Words(clip(reply.strip(), _LONGEST_WORDS))
    if not (has_result or code) and (question := question_in(reply, is_among_words=may_talk)):
        return question
    if may_talk and not (has_result or code) and (why := _NEEDS_PLAN.match(reply)):
        return Words(clip(why[1].strip(), _LONGEST_PROSE), needs_plan=True)
    readings = list(_readings(code, prepare))
    try:
        program = python_code(reply if fenced else _ASSUMPTION.sub("", reply), wanted)
    except UnusableReply:
        if readings and not has_result and is_asked_again:  # small models head their only answer so
            first, *others = readings
            return Answer(first.code, assumptions=[clip(first.text, 300)], readings=others)
        if readings and not has_result:
            raise UnusableReply("the answer must come first, in a block with no `# otherwise:`") from None
        if not (may_talk and reply.strip()):
            raise
        return Words(_beside_the_code(reply) if readings else clip(reply.strip(), _LONGEST_WORDS), readings)
    if re.search(r"(?im)^#[ \t]*otherwise[ \t]*:", program):  # what follows would replace the answer
        raise UnusableReply("`# otherwise:` must be the first line of a block of its own")
    stated = (line for found in _ASSUMPTION.findall(reply) for line in found.strip().split("\n"))
    assumptions = dict.fromkeys(clip(re.sub(r"^\s*([-*]|\d+\.) ", "", line).strip(), 300) for line in stated)
    return Answer(
        prepare(program),
        assumptions=[text for text in assumptions if not _NOTHING.fullmatch(text)][:_MOST_ASSUMPTIONS],
        prose=_beside_the_code(reply) if fenced else "",
        readings=readings,
    )


def _is_remark(reply: str) -> bool:
    """With no spaces, words before a bracket parse as a call too."""
    words, bracket, rest = reply.strip().partition("(")
    is_unspaced_remark = (
        bracket and words.isidentifier() and any(map(is_unspaced, words)) and "\n" not in rest
    )
    return bool(is_unspaced_remark or _REMARK.fullmatch(reply))


def question_in(reply: str, is_among_words: bool) -> Question | None:
    """Words may have a line that starts "Question:", and ask nothing."""
    if not (found := _QUESTION.search(reply)):
        return None
    is_in_passing = is_among_words and reply[: found.start()].strip() and "QUESTION" not in reply
    return None if is_in_passing else Question(clip(found[1].strip(), _LONGEST_PROSE))


def words_in(reply: str) -> Words:
    """What a reply says, apart from any code."""
    reply = without_reasoning(reply)
    is_bare_code = not blocks(reply) and does_something(reply)
    return Words("" if is_bare_code else _beside_the_code(reply))


def objection(reply: str) -> str | None:
    """The model's reason, if it says that the tests cannot be met and offers nothing."""
    reply = without_reasoning(reply)
    match = re.search(r"(?ms)^\W*CONTRADICTION\W*[:\uff1a][\s*]*(.+)", reply)
    return " ".join(match[1].split())[:500] if match and not (blocks(reply) or tagged(reply)) else None


def _readings(code: list[str], prepare: Callable[[str], str]) -> Iterator[Reading]:
    for block in code:
        if heading := OTHERWISE.match(block):
            with suppress(UnusableReply):
                yield Reading(heading[1], prepare(block[heading.end() :].strip("\n")))


def _bare_look(reply: str) -> list[str]:
    """A look with no fence around it ends where the Python does. A heading above a fence is none."""
    paragraphs = reply.partition("```")[0].split("\n\n") if _LOOK.match(reply) else []
    starts = ("\n\n".join(paragraphs[:end]) for end in range(len(paragraphs), 0, -1))
    return list(islice((text for text in starts if tree_of(text).body), 1))


def _beside_the_code(reply: str) -> str:
    prose = _ASSUMPTION.sub("", _FENCED.sub("", reply))
    # Beside code, the keyword ends no run: small models put it before any account of a failure.
    prose = _CONTRADICTION.sub(lambda said: "" if _NOTHING.fullmatch(said[1]) else said[1], prose)
    return clip(re.sub(r"\n\s*\n\s*", "\n\n", prose).strip(), _LONGEST_PROSE)
