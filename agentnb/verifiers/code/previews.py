"""A result as people check it: a preview, with its ledger."""

import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from agentnb.cell.task import Task
from agentnb.protocol.observations import Observation
from agentnb.record import Preview
from agentnb.review.ledger import changes, ledger
from agentnb.standins.proxy import StandIn
from agentnb.text.phrases import abridge, clip, count, first_few
from agentnb.values.comparing.compare import same
from agentnb.values.describing.describe import answer_rows, preview, without_noise
from agentnb.values.describing.outline import Outline, outline
from agentnb.values.describing.profile import profile_rows
from agentnb.values.describing.reference_system import reference_system
from agentnb.values.lazy.tables import eager, labels_of
from agentnb.values.scalars import show
from agentnb.values.table import Table, as_table, table_or_array
from agentnb.verifiers.code.display import grid_of, text_of

_LONGEST_ANSWER = 4000  # characters
_FEW_ROWS = 30  # of a named result, which are all shown
_FEW_CELLS = 12  # of an array, which are shown whole


def preview_of(name: str, value: object, task: Task, observations: Sequence[Observation] = ()) -> Preview:
    shape = outline(value)
    if not (rows := preview(value)):
        return _array_preview(name, value) or Preview(name, _short_repr(value), text=text_of(value))
    if task.only_named and (shape.rows or math.inf) <= _FEW_ROWS:  # a write-up may quote any of them
        rows = answer_rows(value)
    lines = ledger(task.inputs, shape, observations)
    if nulls := [f"{column.label} {column.nulls:,}" for column in shape.columns if column.nulls]:
        lines.append(f"nulls in {name}: {first_few(nulls, 6)}")
    profile = _profile(table) if (table := as_table(eager(value))) else []
    return Preview(name, _size(shape, value), rows, lines, profile, grid_of(value, _FEW_ROWS))


def _profile(table: Table) -> list[list[str]]:
    """With each type as its library names it, which tells `boolean` from `bool`."""
    rows = enumerate(profile_rows(table))
    return [[label, clip(table.at(n).native_dtype, 40), *rest] for n, (label, _, *rest) in rows]


def _array_preview(name: str, value: object) -> Preview | None:
    if type(value) is np.ndarray and value.ndim in (1, 2) and value.size > _FEW_CELLS:
        with suppress(TypeError, ValueError, NotImplementedError):  # cells that Arrow cannot hold
            columns = table_or_array(value.reshape(len(value), -1)[:, :_FEW_CELLS])
            summary = f"numpy array, {value.dtype}, shape {value.shape}: {show(value, 80)}"
            return Preview(name, summary, profile=profile_rows(columns))
    return None


def answer_of(value: object) -> Preview:
    if rows := answer_rows(value):
        return Preview("", _size(outline(value), value), rows, grid=grid_of(value))
    text = _short_repr(value)
    with suppress(ValueError):
        text = _answer_text(value)
    return Preview("", abridge(text, _LONGEST_ANSWER), text=text_of(value))


def _answer_text(value: object) -> str:
    """As a person would write it: text with no quotes, and 3.5 for np.float64(3.5)."""
    if isinstance(value, list | tuple | set | dict):
        return show(value, _LONGEST_ANSWER)
    return without_noise(value) if isinstance(value, float) else str(value)


def edit_of(name: str, old: object, new: object) -> Preview:
    before, after = outline(old), outline(new)
    labels = [column.label for column in before.columns] or labels_of(old)
    if not (labels and (rows := preview(new))):
        return Preview(name, f"would become {_short_repr(new)}")
    changed = _columns_changed(old, new) if before.rows == after.rows else []
    details = [f"other values in {first_few(changed, 6)}"] if changed else []
    change = "; ".join([changes(before, labels, after), *details])
    return Preview(name, _size(after, new), rows, [change], grid=grid_of(new, _FEW_ROWS))


def _columns_changed(old: object, new: object) -> list[str]:
    before, after = (
        {str(label): table.at(i).native for i, label in enumerate(table.labels)}
        for table in (table_or_array(eager(old)), table_or_array(eager(new)))
    )
    return [label for label in after if label in before and not same(before[label], after[label])]


def _size(shape: Outline, value: object) -> str:
    is_frame = shape.kind.endswith(("Frame", "Table", "relation"))
    width = f" × {count(shape.width or 0, 'column')}" if is_frame else ""
    library = type(value).__module__.partition(".")[0]
    is_subclass = shape.kind.startswith("pandas") and library not in ("pandas", "__main__")
    kind = f"{library} {type(value).__name__}" if is_subclass else shape.kind
    system = reference_system(value) if is_subclass else ""
    return f"{kind}, {count(shape.rows or 0, 'row')}{width}" + f", {system}" * bool(system)


def _short_repr(value: object) -> str:
    if isinstance(value, StandIn):
        description = value.__reference__.description
        return f"a stand-in for {description.label}" + f" ({description.structure})" * bool(
            description.structure
        )
    if isinstance(value, np.integer | np.float64 | np.bool_):
        value = value.item()
    short = reprlib.Repr()
    short.maxstring = short.maxother = 200
    short.maxlong = 60
    with suppress(ValueError):  # Python will not print an integer of thousands of digits
        return short.repr(value)[:400]
    return outline(value).kind
