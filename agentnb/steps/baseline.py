"""The baselines in the store, which are meant to be committed, and which of them is a step's."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from agentnb.steps.store_file import put_in_store
from agentnb.text.phrases import digest
from agentnb.validation import validator
from agentnb.values.describing.table_profile import TableProfile

FORMAT = 1
ACCEPT_VARIABLE = "AGENTNB_ACCEPT_DRIFT"
_FOLDER = "baselines"
_LARGEST = 2**25


@dataclass(frozen=True)
class Owner:
    """What tells one step from another, in digests. Any but `words` may be unknown."""

    words: str
    step: str = ""
    cell: str = ""
    notebook: str = ""
    source: str = ""  # the cells that made its tables, and its grants as typed
    outputs: str = ""
    paths: str = ""  # the cells that set the variables in its grants
    occurrence: int = 0  # among the cells that have its words


@dataclass(frozen=True)
class Baseline:
    path: Path
    owner: Owner
    tables: list[TableProfile] = field(default_factory=list)
    problem: str = ""  # why it cannot be used
    is_borrowed: bool = False  # it may be another step's, so Accept leaves it as it is

    def save(self) -> None:
        """Raise OSError if the store refuses."""
        tables = [asdict(table, dict_factory=_without_empty) for table in self.tables]
        saved = {"format": FORMAT, "owner": asdict(self.owner, dict_factory=_without_empty), "tables": tables}
        text = json.dumps(saved, indent=1, ensure_ascii=False)
        put_in_store(
            self.path.parents[1], Path(_FOLDER, self.path.name), f"{text}\n".encode(errors="replace")
        )


def new_baseline(store: str, owner: Owner, tables: Sequence[TableProfile]) -> Baseline:
    """The name says whose it is, for when the content no longer can."""
    shapes = [[table.name, *table.columns] for table in tables]
    own = digest([owner.cell, owner.source, owner.paths, owner.occurrence, shapes])
    name = "-".join([owner.words, _step_in_name(owner), own[:6], owner.notebook]).rstrip("-")
    return Baseline(Path(store, _FOLDER, f"{name}.json"), owner)


def stored_baselines(store: str, other_notebooks: Collection[str]) -> list[Baseline]:
    """List those that are not known to be another notebook's, the newest first."""
    paths = sorted(Path(store, _FOLDER).glob("*.json"), key=lambda path: (-path.lstat().st_mtime, path))
    return [found for found in map(_read, paths) if found.owner.notebook not in other_notebooks]


def find_baseline(
    known: Sequence[Baseline],
    me: Owner,
    tables: Sequence[TableProfile],
    cells: Collection[str],
    sources: Collection[str],
) -> Baseline | None:
    """`cells` are in the notebook, and `sources` are those of its other cells that have the same words."""

    def claim(found: Baseline) -> tuple[bool, ...]:
        then = found.owner
        if found.problem:
            is_named = then.words == me.words or then.step == _step_in_name(me) != ""
            return (False, False, False, True) if is_named else ()
        if me.cell and then.cell:
            if then.cell == me.cell:
                return True, then.words == me.words
            if then.cell in cells or (me.notebook and then.notebook not in ("", me.notebook)):
                return ()
        has_source, has_step = bool(me.source) and then.source == me.source, then.step == me.step != ""
        # Where a front end sends no ids, a cell in other words is known by what goes in and comes out.
        is_reworded = has_source and then.outputs == me.outputs != "" and not (me.cell and then.cell)
        if not (then.words == me.words or has_step or is_reworded):
            return ()
        if not has_source and (then.source in sources or not _are_alike(found.tables, tables)):
            return ()
        if has_source and me.source in sources and then.occurrence < me.occurrence:
            return ()  # it is that of a twin above
        is_own, has_paths = then.words == me.words or has_step, then.paths == me.paths
        is_here = then.notebook == me.notebook != ""
        is_same = has_source and is_own
        return (
            False,
            is_same and is_here,
            is_same and has_paths,
            False,
            is_here,
            is_same,
            then.words == me.words,
            then.occurrence == me.occurrence,
            has_step,
        )

    if not (found := max(filter(claim, known), key=claim, default=None)) or found.problem:
        return found
    then = found.owner
    is_placed = then.cell == me.cell != "" or then.notebook == me.notebook != ""
    return replace(found, is_borrowed=not is_placed and (then.source, then.paths) != (me.source, me.paths))


def left_behind(unclaimed: Sequence[Baseline], tables: Sequence[TableProfile]) -> Baseline | None:
    """With no cell ids, any of alike tables may be this step's from before an edit. So may a damaged one."""
    alike = [found for found in unclaimed if found.owner.step and _are_alike(found.tables, tables)]
    found = next(iter([*alike, *(found for found in unclaimed if found.problem)]), None)
    return found and replace(found, is_borrowed=True)


def _are_alike(then: Sequence[TableProfile], now: Sequence[TableProfile]) -> bool:
    """Whether they may be the same tables, at another time."""
    names = [{t.name.partition("[")[0] for t in tables if t.is_variable} for tables in (then, now)]
    has_names = names[0] <= names[1] or names[1] <= names[0]
    return has_names and any(old.is_like(new) or not new.columns for old in then for new in now)


def _step_in_name(owner: Owner) -> str:
    return re.sub(r"\W", "", owner.step)[:20]


def _read(path: Path) -> Baseline:
    words, step, _, notebook, *_ = f"{path.stem}---".split("-")
    named = Owner(words, step, notebook=notebook)
    try:
        saved = json.loads(path.read_bytes()) if path.is_file() and path.stat().st_size <= _LARGEST else {}
        if saved["format"] > FORMAT:
            return Baseline(path, named, problem="a newer agentnb wrote it")
        return Baseline(
            path,
            *validator(tuple[Owner, list[TableProfile]]).validate_python((saved["owner"], saved["tables"])),
        )
    except OSError as error:
        return Baseline(path, named, problem=f"it cannot be read ({error.strerror})")
    except (ValueError, LookupError, TypeError, RecursionError):
        return Baseline(path, named, problem="it is damaged, as by a merge conflict")


def _without_empty(pairs: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in pairs if value not in (None, "", {}) or name == "type"}
