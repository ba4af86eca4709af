"""The baselines in the store, which are meant to be committed, and which of them is a step's."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agentnb.steps.store_file import put_in_store
from agentnb.values.table_profile import TableProfile
from agentnb.values.text import digest
from agentnb.values.validation import validator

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


@dataclass(frozen=True)
class Baseline:
    path: Path
    owner: Owner
    tables: list[TableProfile] = field(default_factory=list)
    problem: str = ""  # why it cannot be used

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
    own = digest([owner.cell, owner.source, [[table.name, *table.columns] for table in tables]])
    return Baseline(Path(store, _FOLDER, f"{owner.words}-{_step_in_name(owner)}-{own[:6]}.json"), owner)


def find_baseline(
    store: str, me: Owner, tables: Sequence[TableProfile], cells: Collection[str], sources: Collection[str]
) -> Baseline | None:
    """`cells` are in the notebook, and `sources` are those of its other cells that have the same words."""

    def claim(found: Baseline) -> tuple[bool, ...]:
        then = found.owner
        if found.problem:
            words, step, *_ = f"{found.path.name}-".split("-")
            return (
                (False, False, True) if words == me.words or (me.step and step == _step_in_name(me)) else ()
            )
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
        is_own = then.words == me.words or has_step
        return False, has_source and is_own, False, then.words == me.words, has_step

    return max(
        filter(claim, map(_read, sorted(Path(store, _FOLDER).glob("*.json")))), key=claim, default=None
    )


def _are_alike(then: Sequence[TableProfile], now: Sequence[TableProfile]) -> bool:
    """Whether they may be the same tables, at another time."""
    names = [{table.name for table in tables if table.is_variable} for tables in (then, now)]
    has_names = names[0] <= names[1] or names[1] <= names[0]
    return has_names and any(old.is_like(new) or not new.columns for old in then for new in now)


def _step_in_name(owner: Owner) -> str:
    return re.sub(r"\W", "", owner.step)[:20]


def _read(path: Path) -> Baseline:
    try:
        saved = json.loads(path.read_bytes()) if path.is_file() and path.stat().st_size <= _LARGEST else {}
        if saved["format"] > FORMAT:
            return Baseline(path, Owner(""), problem="a newer agentnb wrote it")
        return Baseline(
            path,
            *validator(tuple[Owner, list[TableProfile]]).validate_python((saved["owner"], saved["tables"])),
        )
    except OSError as error:
        return Baseline(path, Owner(""), problem=f"it cannot be read ({error.strerror})")
    except (ValueError, LookupError, TypeError, RecursionError):
        return Baseline(path, Owner(""), problem="it is damaged, as by a merge conflict")


def _without_empty(pairs: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in pairs if value not in (None, "", {}) or name == "type"}
