"""Tell a look and a question from an answer, and find what the model says beside its code."""

import re
from collections.abc import Callable
from itertools import islice

from agentnb.agent.loop import Answer, LookRequest, Proposal, Question
from agentnb.agent.replies import UnusableReply, blocks, tagged
from agentnb.agent.thoughts import without_reasoning
from agentnb.cell.syntax import tree_of
from agentnb.values.text import clip

LONGEST_PROSE = 4000
_MOST_ASSUMPTIONS = 10
_LOOK = re.compile(r"(?i)\s*#[ \t]*look[ \t]*(?:[.:].*)?\n")
# Models dress a keyword in bullets, numbers and bold.
_LEAD = r"(?m)^[ \t>*_#\d.)-]*"
_QUESTION = re.compile(_LEAD + r"(?:QUESTION|Question)[*_ ]*:[*_\s]*((?s:.+))")
_ASSUMPTION = re.compile(
    _LEAD + r"(?:ASSUMPTIONS?|Assumptions?)[*_ \d]*:[*_ \t]*(.+|(?:\n[ \t]*(?:[-*]|\d+\.) .+)+)\n?"
)
_CONTRADICTION = re.compile(_LEAD + r"CONTRADICTION[*_ ]*:[*_ \t]*(.*)")
_NOTHING = re.compile(r"(?i)\W*(?:none|n/a)?\W*")
_FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,}).*?(?:\1[ \t]*$|\Z)")


def proposal_in(reply: str, read_code: Callable[[str], str], may_look: bool) -> Proposal:
    """Raises UnusableReply if the reply is none of the three."""
    reply = without_reasoning(reply)
    fenced = [block.text for block in blocks(reply)]
    code = fenced or [block.text for block in tagged(reply)]
    looks = [text for text in code if _LOOK.match(text)]
    if wanted := looks or _bare_look(reply):
        if may_look:
            return LookRequest("\n".join(wanted).strip())
        if len(looks) == len(code):
            raise UnusableReply("there are no looks left, so answer with what you have seen")
    if not code and (question := _QUESTION.search(reply)):
        return Question(clip(question[1].strip(), LONGEST_PROSE))
    stated = (line for found in _ASSUMPTION.findall(reply) for line in found.strip().split("\n"))
    assumptions = dict.fromkeys(clip(re.sub(r"^\s*([-*]|\d+\.) ", "", line).strip(), 300) for line in stated)
    return Answer(
        read_code(reply if fenced else _ASSUMPTION.sub("", reply)),
        assumptions=[text for text in assumptions if not _NOTHING.fullmatch(text)][:_MOST_ASSUMPTIONS],
        prose=_beside_the_code(reply) if fenced else "",
    )


def _bare_look(reply: str) -> list[str]:
    """A look with no fence around it ends where the Python does. A heading above a fence is none."""
    paragraphs = reply.partition("```")[0].split("\n\n") if _LOOK.match(reply) else []
    starts = ("\n\n".join(paragraphs[:end]) for end in range(len(paragraphs), 0, -1))
    return list(islice((text for text in starts if tree_of(text).body), 1))


def _beside_the_code(reply: str) -> str:
    prose = _ASSUMPTION.sub("", _FENCED.sub("", reply))
    # Beside code, the keyword ends no run: small models put it before any account of a failure.
    prose = _CONTRADICTION.sub(lambda said: "" if _NOTHING.fullmatch(said[1]) else said[1], prose)
    return clip(re.sub(r"\n\s*\n\s*", "\n\n", prose).strip(), LONGEST_PROSE)
