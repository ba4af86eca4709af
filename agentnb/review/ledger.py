"""What became of each input table's rows, columns and nulls in a result."""

import math
from collections.abc import Iterator, Mapping, Sequence

from agentnb.protocol.observations import Observation
from agentnb.text.phrases import clip, count, first_few, joined
from agentnb.values.describing.outline import Outline, outline
from agentnb.values.lazy.tables import labels_of

_MOST_LINES = 4  # from tracing


def ledger(inputs: Mapping[str, object], result: Outline, observations: Sequence[Observation]) -> list[str]:
    """The result's rows are held against one table: the largest that was not only looked up."""
    tables = {
        name: shape for name, value in inputs.items() if (shape := outline(value)).columns or labels_of(value)
    }
    joins = [seen for seen in observations if seen.fact == "joined" and len(seen.tables) == 2]
    looked_up = {seen.tables[bool(seen.numbers.get("is_look_up"))] for seen in joins}
    looked_up -= {seen.tables[not seen.numbers.get("is_look_up")] for seen in joins}
    labels = {name: [c.label for c in tables[name].columns] or labels_of(inputs[name]) for name in tables}

    def claim(name: str) -> tuple[bool, bool, float]:
        rows = tables[name].rows
        return name not in looked_up, rows == result.rows, math.inf if rows is None else rows

    main, lines = max(tables, key=claim, default=""), []
    for name in sorted(tables, key=lambda name: name != main):
        gave = [c.label for c in result.columns if c.label in labels[name] and c.label not in labels[main]]
        size = "a lazy table" if (rows := tables[name].rows) is None else count(rows, "row")
        beside = size + ", looked up" * (name in looked_up) + f"; gave {first_few(gave, 6)}" * bool(gave)
        lines.append(
            f"from {name}: {changes(tables[name], labels[name], result) if name == main else beside}"
        )
    return [*lines, *list(_steps(observations, inputs))[:_MOST_LINES]]


def _steps(observations: Sequence[Observation], inputs: Mapping[str, object]) -> Iterator[str]:
    for seen in observations:
        place = f"line {seen.line}: " * bool(seen.line)
        labels = joined([clip(label, 60) for label in seen.columns[:6]] or [""])
        if seen.fact == "joined" and not seen.is_partial:
            left, right, rows, alone, unused = (
                seen.numbers.get(name, 0) for name in ("left", "right", "rows", "alone", "unused")
            )
            ours, theirs = (name if name in inputs else "" for name in [*seen.tables, "", ""][:2])
            sides = [(alone, left, ours or "the left"), (unused, right, theirs or "the right")]
            missed = [f"{some:,} of {whole:,} in {name}" for some, whole, name in sides if some]
            matched = f"no match for {joined(missed)}" if missed else "every row has a match"
            yield f"{place}the join on {labels or 'the index'} gives {count(rows, 'row')}; {matched}"
        elif seen.fact == "emptied" and labels:
            values = "at least " * seen.is_partial + count(seen.count, "value")
            yield f"{place}{values} of {labels} became null"


def changes(before: Outline, labels: Sequence[str], after: Outline) -> str:
    """Of a lazy table only the labels are known, since counting would run its query again."""
    old, new = ({column.label: column.nulls for column in shape.columns} for shape in (before, after))
    rows_before, rows_after = before.rows or 0, after.rows or 0
    change = f"{rows_after - rows_before:+,}" if rows_after != rows_before else "the same"
    parts = {
        "added": [label for label in new if label not in labels],
        "dropped": [label for label in labels if label not in new and label not in after.index],
        "nulls": [
            f"{label} {old[label]:,} → {new[label]:,}"
            for label in new
            if old.get(label, new[label]) != new[label]
        ],
    }
    details = [f"{what} {first_few(items, 6)}" for what, items in parts.items() if items]
    if before.rows is None:
        return "; ".join(details) or "the same columns"
    return "; ".join([f"{rows_before:,} → {rows_after:,} rows ({change})", *details])
