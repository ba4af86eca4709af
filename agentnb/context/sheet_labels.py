"""Find the rows of a sheet that are labels. Under `share=schema` no other cell is sent, so doubt means no."""

import re
from collections.abc import Mapping
from itertools import islice

from agentnb.context.sheets import Sheet

_SEARCHED, _COMPARED = 30, 5  # rows
_NO_VALUE = re.compile(r"(?i)[-–—?. ]*|n[/.]?a\.?|nan|null|none")


def label_rows(sheet: Sheet) -> list[int]:
    """The header, after any rows that merged cells tie to it. Nothing if the first full row may be data."""
    numbers = list(islice(sheet.rows, _SEARCHED + _COMPARED))
    is_first, is_in_a_table, may_have_begun = True, False, False  # of the full rows
    for at, number in enumerate(numbers[:_SEARCHED]):
        below = [sheet.rows[later] for later in numbers[at + 1 : at + 1 + _COMPARED]]
        if not _is_full(labels := labels_in(sheet, number), below):
            continue
        stands_out = _is_tied(sheet, number - 1) or number in sheet.bold_rows
        if _may_be_labels(labels, below) and (
            (is_first and _alone_is_bold(sheet, number, below))
            or ((stands_out or not (is_in_a_table or may_have_begun)) and _tops_numbers(labels, below))
        ):
            rows = [number]
            while _is_tied(sheet, rows[0] - 1):
                rows.insert(0, rows[0] - 1)
            return rows
        # A header may hold years, and a blank row may follow it.
        may_have_begun |= number in sheet.bold_rows or (len(labels) > 2 and not _is_text(labels))
        is_first, is_in_a_table = False, number + 1 in sheet.rows
        # Two cells may be a name and its value, above the table.
        if is_in_a_table and len(labels) > 2 and not _is_text(below[0]):
            break
    return []


def labels_in(sheet: Sheet, number: int) -> dict[int, object]:
    """The cells of a row, with those that are merged down into it."""
    above = {
        each.columns[0]: cell
        for each in sheet.merged
        if number in each.rows and (cell := sheet.rows.get(each.rows[0], {}).get(each.columns[0]))
    }
    return above | sheet.rows.get(number, {})


def _is_text(row: Mapping[int, object]) -> bool:
    return all(isinstance(cell, str) for cell in row.values())


def _is_full(row: Mapping[int, object], below: list[dict[int, object]]) -> bool:
    """A title fills few cells. The column of an index may lack a label."""
    columns = set(row).union(*below)
    return len(columns) - len(row) <= 1 and 2 * len(row) > len(columns)


def _may_be_labels(row: dict[int, object], below: list[dict[int, object]]) -> bool:
    """It is all text, and none recurs in its column."""
    return _is_text(row) and not any(row[at] == other.get(at) for at in row for other in below)


def _tops_numbers(row: dict[int, object], below: list[dict[int, object]]) -> bool:
    """Whether one of its columns goes on with numbers or dates, and no other header comes between."""
    if below and _is_text(below[0]) and len(below[0]) >= len(row):
        return False
    labelled = (at for at, cell in row.items() if not _NO_VALUE.fullmatch(str(cell)))
    columns = ([other[at] for other in below if at in other][:3] for at in labelled)
    return any(len(cells) > 1 and not any(isinstance(cell, str) for cell in cells) for cells in columns)


def _alone_is_bold(sheet: Sheet, number: int, below: list[dict[int, object]]) -> bool:
    """A bold title can lie over the header, which is then a row of text over other rows."""
    is_bold = number in sheet.bold_rows and number + 1 in sheet.rows.keys() - sheet.bold_rows
    return is_bold and (not _is_text(below[0]) or all(map(_is_text, below)))


def _is_tied(sheet: Sheet, number: int) -> bool:
    """Whether a row is merged down into the next, or into groups that tell its repeated labels apart."""
    row, below = sheet.rows.get(number), sheet.rows.get(number + 1, {})
    if not (row and _is_text(row) and _is_text(below)):
        return False
    merged = [each for each in sheet.merged if number in each.rows]
    has_repeats = len(set(below.values())) < len(below)
    return any(number + 1 in each.rows for each in merged) or (len(merged) > 1 and has_repeats)
