"""Find the answer in a model's reply."""

import ast
import html
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass

from agentnb.agent.thoughts import without_reasoning
from agentnb.cell.syntax import bound_names, free_names, parse, tree_of, tree_or_none

_OPENING = re.compile(r"(?P<before>[^`]*?)(?P<fence>`{3,}|~{3,})[ \t]*\{?\.?(?P<language>[\w+-]*)[^`]*")
_TAG = r"(?:</?[\w|]+>|\[/?[A-Z_]+\])"  # <end_code>, </code>, <|im_end|>, [/PYTHON]
_NOT_PYTHON = re.compile(rf"(?m)^(?:[%!]+(pip|conda|matplotlib|time$)\b.*|{_TAG}[ \t]*$)\n?")
_CODE_TAGS = re.compile(r"(?s)<code\b(?P<attributes>[^<>]*)>(?P<text>.*?)(?:</code>|\Z)")
_PYTHON = re.compile(r"i?py(thon)?3?")
OTHERWISE = re.compile(r"(?i)\s*#[ \t]*otherwise[ \t]*:[ \t]*(\S.*)\n")
_DEMONSTRATION = re.compile(
    r"(?i)^\W*(for )?(example|usage)\W*$|\b(example usage|usage example|how to use|(sample|example) data)\b"
)


class UnusableReply(Exception):
    """The reply holds no answer. The message tells the model why."""


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    caption: str  # the line of prose before it

    @property
    def is_python(self) -> bool:
        return bool(
            _PYTHON.fullmatch(self.language) and self.text if self.language else does_something(self.text)
        )


def blocks(reply: str) -> list[Block]:
    """The fenced blocks. The last may be left open."""
    found, caption = [], ""
    one_line = re.sub(r"(?m)^```(py\w*) +(.+)```[ \t]*$", r"```\1\n\2\n```", reply)
    lines = re.sub(r"(?m)^``` +(?=[A-Z]\w*[ .,!])", "```\n", one_line).split("\n")
    while lines:
        opening = _OPENING.fullmatch(first := lines.pop(0))
        if not opening or (opening["before"].strip() and opening["fence"][0] == "~"):
            caption = first.strip() or caption
            continue
        language = opening["language"].lower()
        fence = opening["fence"]
        ends = [n for n, line in enumerate(lines) if _untagged(line).endswith(fence)] or [len(lines)]
        # A fence inside a string does not close the block: prefer the first end that leaves valid Python.
        texts = {end: _body(lines, end) for end in ends[:20]}
        valid = (end for end, text in texts.items() if tree_or_none(text))
        end = next(valid, ends[0]) if _PYTHON.fullmatch(language or "py") else ends[0]
        if not does_something(texts[end]) and _is_stray(fence, language, lines):
            continue
        found.append(Block(language, texts[end], opening["before"].strip() or caption))
        caption = ""
        del lines[: end + 1]
    return found


def _untagged(line: str) -> str:
    """Return a line without the tag, and any words, that follow its fence."""
    return re.sub(rf"(?<=```|~~~)[ \t]*{_TAG}[^`]*$", "", line).rstrip()


def _is_stray(fence: str, language: str, rest: list[str]) -> bool:
    """Say whether a fence opens nothing, since the next fence is the block's own opening."""
    marks = [(n, m) for n, line in enumerate(rest) if fence in line and (m := _OPENING.fullmatch(line))]
    if not marks:
        return False
    position, following = marks[0]
    adjacent = not "".join([*rest[:position], following["before"]]).strip()
    unpaired = not language and len(marks) % 2 == 0
    return (adjacent or unpaired) if following["language"] else (adjacent and unpaired)


def tagged(reply: str) -> list[Block]:
    """Return the Python in <code> tags, but not a name or a call that a sentence quotes."""
    found = []
    for match in _CODE_TAGS.finditer(reply):
        named = re.search(r"lang(?:uage)?[-=\"']+(\w+)", match["attributes"])
        text = textwrap.dedent(match["text"]).strip("\n").rstrip()
        text = text if tree_or_none(text) else html.unescape(text)
        apart = "\n" in match["text"] or (tree_or_none(text) and _written(text))
        if text and apart and _PYTHON.fullmatch(named[1].lower() if named else "py"):
            caption = reply[: match.start()].removesuffix("<pre>").strip().rpartition("\n")[2]
            found.append(Block("python", text, caption))
    return found


def _body(lines: list[str], end: int) -> str:
    last = _untagged(lines[end]).rstrip("`~") if end < len(lines) else ""
    return textwrap.dedent("\n".join([*lines[:end], last])).strip("\n").rstrip()


def does_something(code: str) -> bool:
    """`6` and `Sorry` parse too, but they are output and prose."""
    inert = (ast.Expr, ast.AnnAssign)
    return any(
        not isinstance(statement, inert)
        or any(isinstance(n, ast.Call) for n in ast.walk(statement))
        or (isinstance(statement, ast.AnnAssign) and statement.value)
        for statement in tree_of(code).body
    )


def python_code(reply: str, wanted: tuple[str, ...] = ()) -> str:
    """The program in a reply. `wanted` are the names that it should define."""
    reply = without_reasoning(reply)
    found = _meant_to_run(blocks(reply), set(wanted))
    parts = [block.text for block in found if _PYTHON.fullmatch(block.language) and block.text]
    if not parts:
        parts = [block.text for block in found if not block.language and does_something(block.text)]
    if not parts:  # bare code, which may close a fence that it never opened
        bare = textwrap.dedent(reply.partition("\n```")[0]).strip("\n").rstrip()
        parts = [bare] if does_something(bare) else []
    if not parts:
        parts = [block.text for block in _meant_to_run(tagged(reply), set(wanted))]
    if not parts:
        raise UnusableReply("it held no Python code")
    plain = [part if tree_or_none(part) else _NOT_PYTHON.sub("", part).strip("\n") for part in parts]
    *earlier, program = [part for part in plain if does_something(part) or not tree_or_none(part)] or plain
    for part in reversed(earlier):
        if tree_or_none(program) and tree_or_none(part) and _is_step(part, program, set(wanted)):
            program = f"{part}\n{program}"
    return program


def _meant_to_run(found: list[Block], wanted: set[str]) -> list[Block]:
    """Leave out other readings, and any example of use, which would run the answer again on made-up data."""
    kept: list[Block] = []
    for block in (block for block in found if not OTHERWISE.match(block.text)):
        is_example = wanted and _DEMONSTRATION.search(block.caption)
        if not (is_example and any(tree_or_none(b.text) and wanted <= _written(b.text) for b in kept)):
            kept.append(block)
    return kept


def _is_step(earlier: str, later: str, wanted: set[str]) -> bool:
    """Whether `later` continues `earlier`. If it stands alone, it replaces it."""
    had, has, needs = _written(earlier), _written(later), _needs(later)
    if had & has & wanted & _needs(earlier):  # two versions of `df = df.dropna()`
        return False
    redone = bound_names(parse(earlier)) & has & wanted - needs
    return bool((had & wanted) - has or (bound_names(parse(earlier)) if redone else had) & needs)


def _needs(code: str) -> set[str]:
    with suppress(SyntaxError):
        return set(free_names(code))
    return set()


def _written(code: str) -> set[str]:
    """The names that it binds, or changes as `df["x"] = 1` and `df.dropna(inplace=True)` do."""
    changed = re.findall(
        r"(?m)^(\w+)(?:[.\[].*\] *[-+*/]?=[^=]|\..*inplace *= *True|\.(?:append|extend|update)\()", code
    )
    return bound_names(parse(code)).union(changed)


def streaming_answer(reply: str) -> str:
    """What to show of a reply that is still arriving: its latest block, or its words until one starts."""
    parts = re.split(r"(?m)^[ \t]*```.*\n?", without_reasoning(reply))
    return (parts[1::2] or parts)[-1].rstrip("`\n")


def document(reply: str, kind: str) -> str:
    """The text or the JSON in a reply, without any fence around it."""
    reply = without_reasoning(reply, is_prose=kind == "text").strip()
    if kind == "text":  # a fence inside the text is part of the text
        fenced = re.fullmatch(r"(?s)(?:[^\n]*:\s*)?(`{3,})(?:text|txt|markdown|md)?\n(.*)\n\1", reply)
        answer = fenced[2] if fenced else reply
    elif fences := [block.text for block in blocks(reply) if block.language in ("json", "")]:
        answer = reply if reply[0] in "[{" and reply[-1] in "]}" else fences[-1]
    else:
        bare = re.search(r"(?s)[\[{].*[\]}]", reply)
        answer = bare[0] if bare and reply[0] != '"' else reply
    if not answer.strip():
        raise UnusableReply("it was empty")
    return answer
