"""Split the first lines of a text file into cells, as each usual separator would."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_FIRST_ROWS = 200


@dataclass(frozen=True)
class Row:
    line: int  # where it starts, from 0
    end: int  # where the next starts
    separator: str
    cells: list[str]

    def filled(self) -> dict[int, str]:
        return {at: cell.strip() for at, cell in enumerate(self.cells) if cell.strip()}


def rows(text: str, separator: str, most: int | None = _FIRST_ROWS) -> list[Row]:
    reader, found, line = csv.reader(io.StringIO(text, None), delimiter=separator), [], 0
    with suppress(csv.Error):  # a cell of over 128 KB
        for cells in islice(reader, most):
            found.append(Row(line, reader.line_num, separator, cells))
            line = reader.line_num
    return found


def commonest_width(found: list[Row]) -> tuple[int, int]:
    """The number of cells that most rows are split into, and the number of those rows."""
    return max(Counter(len(row.cells) for row in found if len(row.cells) > 1).most_common(1), default=(1, 0))


def layouts(text: str) -> list[list[Row]]:
    """Its rows by each separator that splits some, and unsplit if none splits most."""
    split = [rows(text, separator, None) for separator in SEPARATORS if separator in text]
    is_split = any(2 * commonest_width(some)[1] > sum(bool(row.cells) for row in some) for some in split)
    return split if is_split else [*split, rows(text, _NO_SEPARATOR, None)]


def first_full_row(text: str) -> Row | None:
    """The first row that is as filled as most, which a title is not.

    Its separator splits the most rows alike. A decimal comma splits rows of numbers, but not their header.
    """
    found = max(
        (rows(text, separator) for separator in SEPARATORS), key=lambda some: commonest_width(some)[1]
    )
    width, _ = commonest_width(found)
    usual = median_low([len(row.filled()) for row in found if row.filled()] or [0])

    def is_full(row: Row) -> bool:
        filled = row.filled()
        return 2 * len(filled) > width and len({0, *filled}) >= usual  # an index has no label

    return next(filter(is_full, found), None) if width > 1 else None
