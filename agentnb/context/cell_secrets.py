"""Find the secret cells among the rows of a sheet or a delimited file, wherever their labels stand."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from agentnb.context.shapes import is_password_like
from agentnb.text.words import folded
from agentnb.values.describing.secret_labels import JUDGED, STEMS, are_secrets, secrecy

Rows = Mapping[int, Mapping[int, object]]  # by row and column, the cells that have a value

TOP_ROWS = 10  # below which a header stands apart from the rows above it
_STEM = re.compile(STEMS)
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_DOUBTFUL = "token"  # a label under which the values decide


@dataclass(frozen=True)
class Secret:
    label: str
    column: int
    rows: list[int]
    header: int | None = None  # the row of its label, if it is a column


def may_have_labels(text: str) -> bool:
    return bool(_STEM.search(folded(text)))


def is_label(cell: str) -> bool:
    return len(cell) <= 80 and may_have_labels(cell) and bool(secrecy(cell))


def secrets_among(
    rows: Rows, may_be_label: Callable[[int, str], bool] = lambda number, label: True
) -> Iterator[Secret]:
    """A label stands for all that lies below it, and for the unlabelled columns of its group."""
    numbers, done, in_data = list(rows), set[int](), set[int]()
    for at, number in enumerate(numbers):
        row, above = rows[number], rows.get(number - 1, {})
        for column in row:
            if not ((label := _label(row, above, column)) and may_be_label(number, label)):
                continue
            if len(row) == 2 and isinstance(beside := row.get(column + 1), str) and is_password_like(beside):
                yield Secret(label, column + 1, [number])
            below = rows[numbers[at + 1]] if at + 1 < len(numbers) else {}
            is_title = len(row) == 1 < len(below) and column <= min(below)
            is_data = bool(_numbers(row) & _numbers(above)) or (at >= TOP_ROWS and 2 * len(above) > len(row))
            if is_data and column in in_data:
                continue
            in_data |= {column} if is_data else set()
            for each in (n for n in (column, *_group(row, below, column)) if n not in done):
                is_labelled = not (is_title or is_data) and (each == column or not _numbers(below))
                cells = [_as_stored(rows[n][each]) for n in numbers[at + 1 : at + JUDGED] if each in rows[n]]
                if (cells or not is_data) and are_secrets(label if is_labelled else _DOUBTFUL, cells):
                    done.add(each)
                    yield Secret(label, each, [n for n in numbers[at + 1 :] if each in rows[n]], number)


def _group(row: Mapping[int, object], below: Mapping[int, object], column: int) -> Iterator[int]:
    """The columns to its right that have a label only in the next row, as under a merged cell."""
    while (column := column + 1) not in row and isinstance(below.get(column), str):
        yield column


def _label(row: Mapping[int, object], above: Mapping[int, object], column: int) -> str:
    """The cell, if it is a secret label, alone or as the lower half of one such as `API` over `key`."""
    if not isinstance(cell := row[column], str) or len(cell) > 80:
        return ""
    upper = above.get(column)
    if is_label(cell):
        return cell.strip()
    if isinstance(upper, str) and may_have_labels(both := f"{upper} {cell}") and not secrecy(upper):
        return both if secrecy(both) == "sure" else ""
    return ""


def _numbers(row: Mapping[int, object]) -> set[int]:
    return {at for at, cell in row.items() if not isinstance(cell, str) or _NUMBER.fullmatch(cell)}


def _as_stored(cell: object) -> object:
    """In a text file too, a flag or a measurement is no secret."""
    is_plain = isinstance(cell, str) and re.fullmatch(r"(?i)true|false|\d{1,2}|\d+\.\d*[1-9]\d*", cell)
    return 0 if is_plain else cell
