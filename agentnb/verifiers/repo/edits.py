"""Apply edits to the snapshot's text."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from agentnb.verifiers.repo.edit_policy import EditPolicy
from agentnb.verifiers.repo.tree import parents

SEARCH, REPLACE = r"<{5,9} ?SEARCH *", r">{5,9} ?REPLACE *"
BLOCK = re.compile(rf"(?ms)^{SEARCH}\n(.*?)^={{7}} *\n(.*?)^{REPLACE}$")
HEADING = re.compile(r"(?m)^FILE: *(.+)\n")


@dataclass(frozen=True)
class Edit:
    path: str
    new: str
    old: str | None = None  # None replaces the whole file


def format_edits(edits: Iterable[Edit]) -> str:
    """Write the edits as one block, in the form that the model is asked for."""
    return "".join(
        f"FILE: {edit.path}\n"
        + (
            edit.new
            if edit.old is None
            else f"<<<<<<< SEARCH\n{edit.old}=======\n{edit.new}>>>>>>> REPLACE\n"
        )
        for edit in edits
    ).removesuffix("\n")


def parse_edits(answer: str) -> list[Edit]:
    """Undo `format_edits`. No edit holds a heading or a SEARCH line, since replies are split at those."""
    _, *parts = HEADING.split(f"{answer}\n")
    pieces = ((path, text, BLOCK.match(text)) for path, text in zip(parts[::2], parts[1::2], strict=True))
    return [Edit(path, block[2], block[1]) if block else Edit(path, text) for path, text, block in pieces]


_DEFINITION = re.compile(r"(?m)^(?:async def|def|class) (\w+)")
_ELISION = re.compile(
    r"(?im)^\s*(?:#|//)\W*(?:rest of|existing code|remaining code|.*\bunchanged\W*$|\.\.\.).*"
)


class _Refused(Exception):
    pass


@dataclass(frozen=True)
class Applied:
    texts: dict[str, str] = field(default_factory=dict)  # of the files that now differ
    accepted: list[Edit] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # path → why


def apply(edits: Iterable[Edit], policy: EditPolicy, seen_whole: Collection[str]) -> Applied:
    """`seen_whole` are the files that the model has read in full, and so can rewrite."""
    tree, result = policy.tree, Applied()
    for edit in edits:
        path = edit.path
        before = result.texts.get(path, tree.text(path))
        if edit.old is None and before is not None and edit.new.strip() == before.strip():
            continue  # models repeat the tests beside their fix
        try:
            if why := policy.refusal(path):
                raise _Refused(why)
            if any(other in parents(path) or path in parents(other) for other in result.texts):
                raise _Refused("one name cannot be both a file and a folder")
            if edit.old is not None:
                result.texts[path] = _replaced(before, edit.old, edit.new)
            elif path in tree.files and path not in seen_whole:
                raise _Refused("you have not seen all of it, so change it with SEARCH/REPLACE")
            else:
                result.texts[path] = _rewritten(tree.text(path) or "", edit.new)
            result.accepted.append(edit)
        except _Refused as refused:
            result.refused.setdefault(path, str(refused))
    changed = {path: text for path, text in result.texts.items() if text != tree.text(path)}
    return Applied(changed, result.accepted, result.refused)


def on_top_of(
    kept: Sequence[Edit], new: Sequence[Edit], policy: EditPolicy, seen_whole: Collection[str]
) -> list[Edit]:
    """Add new edits to earlier ones. A file starts over if it is rewritten, or only its original fits."""
    merged = []
    for path in dict.fromkeys(edit.path for edit in (*kept, *new)):
        earlier, later = ([edit for edit in edits if edit.path == path] for edits in (kept, new))
        both = earlier + [edit for edit in later if edit not in earlier]
        starts_over = any(edit.old is None for edit in later) or (
            apply(both, policy, seen_whole).refused and not apply(later, policy, seen_whole).refused
        )
        merged += later if starts_over else both
    return merged


def _rewritten(before: str, after: str) -> str:
    """A model that means "change this function" often sends it as the whole file."""
    kept = _DEFINITION.findall(after)
    if lost := [name for name in _DEFINITION.findall(before) if name not in kept]:
        raise _Refused(f"your version lacks `{lost[0]}`; write the whole file, or use SEARCH/REPLACE")
    if elided := [line for line in _ELISION.findall(after) if line.strip() not in before]:
        raise _Refused(f"`{elided[0].strip()}` leaves code out; write the whole file, or use SEARCH/REPLACE")
    return after


def _replaced(text: str | None, old: str, new: str) -> str:
    """Match whole lines first, then lines at another indentation, then a part of one line."""
    if text is None:
        raise _Refused("there is no such file")
    lines, sought, written = text.split("\n"), old.split("\n")[:-1], new.split("\n")[:-1]
    for trim in (str.rstrip, str.strip):
        have, want = list(map(trim, lines)), list(map(trim, sought))
        starts = [n for n in range(len(have)) if have[n : n + len(want)] == want]
        if len(starts) > 1:
            raise _Refused(f"its SEARCH text occurs {len(starts)} times; add the lines around it")
        if starts:
            start, end = starts[0], starts[0] + len(want)
            given, real = next(
                (_indent(a), _indent(b)) for a, b in zip(sought, lines[start:end], strict=True) if a.strip()
            )
            if given != real:
                written = [real + line.removeprefix(given) if line.strip() else line for line in written]
            return "\n".join([*lines[:start], *written, *lines[end:]])
    if text.count(old.strip()) == 1:
        return text.replace(old.strip(), new.strip())
    raise _Refused("its SEARCH text matches no one place in the file; copy the lines exactly")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
