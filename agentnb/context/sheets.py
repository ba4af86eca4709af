"""Read the cells of a workbook's sheets as they are stored. Of a long sheet, only both ends are read."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

# Bytes of XML.
_LEAST, _END, _MOST_UNPACKED = 2**16, 2**15, 2**27
_LARGEST_OTHER = 2**21  # unpacked, of a format that can only be read whole
_ROW = re.compile(rb"<(?:\w+:)?row[ >]")
_NUMBERED_ROW = re.compile(rb'<(?:\w+:)?row [^>]*?\br="(\d+)"')
_ROWS_END = re.compile(rb"</(?:\w+:)?sheetData>")

Place = tuple[int, int]  # a row from 1, as a spreadsheet counts, and a column from 0


@dataclass(frozen=True)
class Error:
    text: str  # such as #N/A


@dataclass(frozen=True)
class Merged:
    name: str  # such as A1:C1
    rows: range
    columns: range


@dataclass
class Sheet:
    name: str
    rows: dict[int, dict[int, object]] = field(default_factory=dict)  # only the cells that have a value
    unread: range = range(0)  # rows in its middle
    is_cut: bool = False  # its end was not read
    is_hidden: bool = False
    bold_rows: set[int] = field(default_factory=set)
    formats: dict[Place, str] = field(default_factory=dict)  # that show a number as another
    formulas: dict[Place, str] = field(default_factory=dict)
    unsaved: list[Place] = field(default_factory=list)  # formulas that were never calculated
    merged: list[Merged] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: list[int] = field(default_factory=list)


def read(path: str, file_format: str, most: int | None) -> list[Sheet]:
    """Read about `most` bytes of the sheets' XML, or with None all of it.

    Raises whatever the format's library does for a damaged file, or ImportError without that library.
    """
    return _of_excel(path, most) if file_format == "excel" else _of_other(path)


def _of_excel(path: str, most: int | None) -> list[Sheet]:
    import openpyxl

    with (
        warnings.catch_warnings(action="ignore"),  # about styles that it does not support
        open(path, "rb") as file,  # given a path, openpyxl goes by the suffix
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        if not book.worksheets:  # as when it was saved as Strict Open XML
            raise ValueError("openpyxl finds no sheet")
        found = []
        for done, source in enumerate(book.worksheets):
            sheet = Sheet(source.title, is_hidden=source.sheet_state != "visible")
            if most is not None:
                most -= _shorten(source, sheet, max(most // (len(book.worksheets) - done), _LEAST))
            _read_cells(source, sheet)
            found.append(sheet)
        return found


def _shorten(source: Any, sheet: Sheet, most: int) -> int:
    """Have openpyxl read the sheet without its middle, and give the size of what is left.

    It has no public way to skip rows, nor to tell of merges or formulas when it streams values.
    """
    with source._get_source() as file:
        xml = file.read(_MOST_UNPACKED if most > _LEAST else _MOST_UNPACKED // 8)
        if file.read(1):
            sheet.is_cut = True
    if gap := _ROW.search(xml, most):
        xml = xml[: gap.start()] + _ending(xml, gap.start(), sheet)
    source._get_source = lambda: io.BytesIO(xml)
    _read_layout(ElementTree.fromstring(xml), sheet)
    return len(xml)


def _ending(xml: bytes, start: int, sheet: Sheet) -> bytes:
    """The last rows that have values, and what follows all the rows, which may be only formatted."""
    first = _NUMBERED_ROW.match(xml, start)
    prefix = xml[start + 1 : xml.index(b"row", start)]
    last_value = max(xml.rfind(b"</%s%s>" % (prefix, tag), start) for tag in (b"v", b"is", b"f"))
    if sheet.is_cut or not (first and (end := _ROWS_END.search(xml, max(last_value, start)))):
        sheet.is_cut = True
        return b"</%ssheetData></%sworksheet>" % (prefix, prefix)
    if last_value < 0:
        return xml[end.start() :]
    resumed = max(xml.rfind(b"<%srow " % prefix, start, max(last_value - _END, start)), start)
    if number := _NUMBERED_ROW.match(xml, resumed):
        sheet.unread = range(int(first[1]), int(number[1]))
    after = _ROW.search(xml, last_value, end.start()) or end
    return xml[resumed : after.start()] + xml[end.start() :]


def _read_layout(root: ElementTree.Element, sheet: Sheet) -> None:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    def hidden(path: str) -> Iterator[ElementTree.Element]:
        return (each for each in root.iterfind(path) if each.get("hidden") in ("1", "true"))

    for name in (each.attrib["ref"] for each in root.iterfind("{*}mergeCells/{*}mergeCell")):
        with suppress(TypeError):  # whole rows or columns
            left, top, right, bottom = range_boundaries(name)
            sheet.merged.append(Merged(name, range(top, bottom + 1), range(left - 1, right)))
    sheet.merged.sort(key=lambda each: (each.rows[0], each.columns[0]))
    sheet.hidden_rows = [int(row.attrib["r"]) for row in hidden("{*}sheetData/{*}row[@r]")]
    for column in hidden("{*}cols/{*}col"):
        sheet.hidden_columns += range(int(column.attrib["min"]) - 1, int(column.attrib["max"]))
    for cell in root.iterfind("{*}sheetData/{*}row/{*}c[@r]/{*}f/.."):
        row, number = coordinate_to_tuple(cell.attrib["r"])
        sheet.formulas[row, number - 1] = cell.findtext("{*}f") or ""  # a copied one has no text
        saved = cell.findtext("{*}v")
        if saved is None or not (saved or cell.get("t") == "str"):
            sheet.unsaved.append((row, number - 1))


def _read_cells(source: Any, sheet: Sheet) -> None:
    source.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
    for number, row in enumerate(source.iter_rows(), 1):
        if not (cells := {at: cell for at, cell in enumerate(row) if cell.value not in (None, "")}):
            continue
        sheet.rows[number] = {
            at: Error(cell.value) if cell.data_type == "e" else cell.value for at, cell in cells.items()
        }
        with suppress(IndexError):  # a style that the workbook lacks
            if len(sheet.rows) <= 50 and all(cell.font.bold for cell in cells.values()):
                sheet.bold_rows.add(number)
            for at, cell in cells.items():
                if cell.data_type == "n" and ((shown := cell.number_format)[:2] == "00" or "%" in shown):
                    sheet.formats[number, at] = shown


def _of_other(path: str) -> list[Sheet]:
    """An .xls, .xlsb or .ods workbook, by pandas. Raises ValueError for one that would take long."""
    import pandas as pd

    with open(path, "rb") as file:
        size = file.seek(0, io.SEEK_END) // 4  # .xls is the quickest to read
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = max(size, sum(part.file_size for part in archive.infolist()))
    if size > _LARGEST_OTHER:
        raise ValueError("the workbook is too large")
    with warnings.catch_warnings(action="ignore"):
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    found = []
    for name, frame in frames.items():
        rows = (
            {at: Error("error") if cell != cell else cell for at, cell in enumerate(row) if cell != ""}
            for row in frame.itertuples(index=False)
        )
        found.append(Sheet(str(name), {number: row for number, row in enumerate(rows, 1) if row}))
    return found
