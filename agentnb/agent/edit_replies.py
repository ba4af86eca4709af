"""Read the edits in a model's reply: whole files, and search/replace blocks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from agentnb.agent.replies import UnusableReply
from agentnb.agent.thoughts import without_reasoning
from agentnb.verifiers.repo.edits import BLOCK, HEADING, REPLACE, SEARCH, Edit

_FENCE = re.compile(r" {0,3}(`{3,})[ \t]*([^`]*)")
_LABEL = re.compile(
    r"(?i)[#/*\s]*(?:file|filename|read-only):[\s*`]*(.+?)[\s*`:]*|(?:// )?[#*`\s]*(\S*\w[./]\w+)[\s*`:]*"
)
_NOT_SOURCE = {"bash", "console", "output", "plaintext", "sh", "shell", "text"}


@dataclass(frozen=True)
class _Section:
    text: str
    fence: str | None = None  # the words after the backticks; None for prose
    lead: str = ""  # the last line of prose before it


def read_edits(reply: str, shown: Mapping[str, str]) -> list[Edit]:
    """`shown` are the editable files that the model saw. Small models do not say which they mean."""
    named: list[Edit] = []
    guessed: dict[str, Edit] = {}
    reply = re.sub(r"(?m)^(FILE: .+) \(in part\)$", r"\1", without_reasoning(reply))
    unfenced = reply.lstrip().startswith("FILE:") and "```" not in reply
    for section in [_Section(f"{reply.strip()}\n", "")] if unfenced else _sections(reply):
        if section.fence in ("diff", "patch") and not BLOCK.search(section.text):
            raise UnusableReply("it was a diff; write whole files or SEARCH/REPLACE blocks")
        for path, text in _pieces(section):
            if re.search(f"(?m)^{SEARCH}$", text):
                named += _replacements(text, path, named, shown)
            elif section.fence is None or not text.strip():
                continue
            elif path:
                named.append(Edit(path, text))
            elif section.fence not in _NOT_SOURCE and (path := _likeliest(text, section.lead, shown)):
                guessed[path] = Edit(path, text)  # the code before and the code after: the last one counts
    if not (named or guessed):
        raise UnusableReply("it held no edit; start each one with a line `FILE: path`")
    return named or list(guessed.values())


def _sections(reply: str) -> Iterator[_Section]:
    """Yield prose and fenced blocks in turn. A fence in a SEARCH/REPLACE block or in Markdown is content."""
    lines: list[str] = []
    ticks, info, lead, depth, replacing = "", None, "", 0, False
    for line in reply.split("\n"):
        fence = None if replacing else _FENCE.fullmatch(line.rstrip())
        replacing = bool(re.fullmatch(SEARCH, line)) or (replacing and not re.fullmatch(REPLACE, line))
        if fence and not ticks:
            yield _Section("".join(lines))
            lead = "".join(lines).strip().rpartition("\n")[2]
            lines, ticks, info, depth = [], fence[1], fence[2], 1
            continue
        if fence and len(fence[1]) >= len(ticks):
            depth += 1 if fence[2] else -1
            if not depth:
                yield _Section("".join(lines), info, lead)
                lines, ticks, info = [], "", None
                continue
        lines.append(f"{line}\n")
    yield _Section("".join(lines), info, lead)


def _label(line: str) -> str:
    match = _LABEL.fullmatch(line)
    return (match[1] or match[2]) if match else ""


def _pieces(section: _Section) -> Iterator[tuple[str, str]]:
    """Yield each file's name, if it was given, and its part of the section."""
    first, *rest = HEADING.split(section.text)
    path = _label(section.lead) or _label(re.split(r"[ :]", section.fence or "")[-1])
    top, _, below = first.partition("\n")
    if not path and top.startswith(("# ", "// ")) and (path := _label(top)):
        first = below
    yield path, first
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        wrapped = None if name.endswith(".md") else re.fullmatch(r"(?s)\s*```\w*\n(.*\n)```\s*", text)
        yield name.strip("`* "), wrapped[1] if wrapped else text


def _replacements(text: str, path: str, earlier: list[Edit], shown: Mapping[str, str]) -> list[Edit]:
    *parts, tail = BLOCK.split(text)
    if re.search(f"(?m)^{SEARCH}$", "".join([*parts, tail])):
        raise UnusableReply("a SEARCH block lacked its `=======` or its `>>>>>>> REPLACE` line")
    edits = []
    for lead, old, new in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path = _label(lead.strip().rpartition("\n")[2]) or path
        target = path or _likeliest(old, lead, shown) or (earlier[-1].path if earlier else "")
        if not target:
            raise UnusableReply("an edit named no file; start each one with a line `FILE: path`")
        edits.append(Edit(target, new, old if old.strip() else None))
    return edits


def _likeliest(text: str, lead: str, shown: Mapping[str, str]) -> str:
    """Pick the one file that the prose names, or else the one that shares most lines with the text."""
    words: set[str] = {word.rstrip(".") for word in re.findall(r"[\w./-]+", lead)}
    if len(mentioned := words.intersection(shown)) == 1:
        return mentioned.pop()
    lines = {line.strip() for line in text.split("\n")} - {""}
    shared = {path: len(lines.intersection(map(str.strip, old.split("\n")))) for path, old in shown.items()}
    best = [path for path, count in shared.items() if count and count == max(shared.values())]
    return best[0] if len(best) == 1 else ""
