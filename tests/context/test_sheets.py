"""What the model is told of a workbook is true of its cells, and under `share=schema` holds no value."""

import datetime as dt
import re
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from agentnb.context import granted_files
from agentnb.context.sharing import sharing_policy

BOLD = openpyxl.styles.Font(bold=True)
TABLE = [["city", "n"], ["Oslo", 1], ["Lima", 2], ["Rome", 3]]


def told(path, share="sample", task="", room=granted_files.ROOM):
    return "\n".join(granted_files.for_code([path], sharing_policy(share), task, room))


def workbook(*rows, bold=(), merged=(), edit=lambda sheet: None, path="book.xlsx"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in (cell for number in bold for cell in book.active[number]):
        cell.font = BOLD
    for cells in merged:
        book.active.merge_cells(cells)
    edit(book.active)
    book.save(path)
    return path


def with_xml(path, pattern, replacement):
    """As another program would have written the sheet."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, xml in parts.items():
            book.writestr(name, re.sub(pattern, replacement, xml) if "worksheets" in name else xml)
    return path


def format_far_cell(sheet):
    sheet["H9000"].font = BOLD


def test_a_sheet_is_shown_as_it_is():
    rows = [["Sales report"], [], [None, "city", "day"], *[[None, "Oslo", dt.datetime(2024, 1, 2)]] * 2]
    assert told(workbook(*rows)).splitlines()[1:] == [
        "- sheet 'Sheet': `pd.read_excel` by default takes row 1 for the header, "
        "and gives 4 rows, 3 columns.",
        "  Blank, by row number: 2",
        "  row 1: A 'Sales report'",
        "  row 3: B 'city', C 'day'",
        "  row 4: B 'Oslo', C 2024-01-02 00:00:00",
        "  row 5: B 'Oslo', C 2024-01-02 00:00:00",
        "  The 2 filled rows below row 3, by column: A blank, city text, day datetime",
    ]


SIZED = {
    "blank row": lambda: workbook(*TABLE[:2], [], *TABLE[2:]),
    "not at A1": lambda: workbook([], [], *([None, None, *row] for row in TABLE)),
    "formatted cells": lambda: workbook(*TABLE, edit=format_far_cell),
    "wrong dimension": lambda: with_xml(workbook(*TABLE * 20), rb'ref="A1:B80"', b'ref="A1"'),
    "unsaved formula": lambda: workbook(*TABLE, [None, "=SUM(B2:B4)"]),
    "macros": lambda: workbook(*TABLE, path="book.XLSM"),
    "another suffix": lambda: workbook(*TABLE, path="book.xls"),
}


@pytest.mark.parametrize("make", SIZED.values(), ids=SIZED)
def test_the_size_is_that_of_read_excel(make):
    rows, columns = pd.read_excel(path := make()).shape
    assert f"gives {rows} rows, {columns} columns." in told(path, "schema")


def test_a_columns_kinds_are_of_all_its_cells_and_the_odd_ones_are_shown():
    rows = [[n, n * 1.5, f"{n:05}"] for n in range(200)]
    rows[70][1], rows[140][1] = "pending", "#N/A"
    text = told(workbook(["id", "amount", "zip"], *rows, ["Total", "=SUM(B2:B201)"]))
    assert "amount number or text or error or formula with no saved value (1 text, 1 error, 1 formula" in text
    assert "row 72: A 70, B 'pending', C '00070'\n  …\n  row 142: A 140, B #N/A" in text
    assert "row 202: A 'Total', B blank (=SUM(B2:B201))" in text
    assert all(part in text for part in ("zip numeric text", "drop leading zeros", "is read as blank"))


@pytest.mark.parametrize("share", ["sample", "schema"])
@pytest.mark.parametrize("merged", [["A1:A2", "B1:C1", "D1:E1"], ["B1:C1", "D1:E1"]])
def test_both_rows_of_a_merged_header_are_told(share, merged):
    header = [["Region", "Plan", None, "Actual"], [None, *["Q1", "Q2"] * 2]]
    text = told(workbook(*header, ["North", 1, 2, 3, 4], ["South", 5, 6, 7, 8], merged=merged), share)
    assert "row 1: A 'Region', B 'Plan', D 'Actual'\n  row 2: B 'Q1', C 'Q2', D 'Q1', E 'Q2'" in text
    assert ("B1:C1, D1:E1" in text, "North" in text) == (True, share == "sample")


def test_what_the_user_sees_otherwise_than_a_reader_does_is_told():
    def edit(sheet):
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["A"].hidden = True
        sheet["B2"].number_format = "00000"
        sheet.parent.create_sheet("Old").sheet_state = "hidden"

    text = told(workbook(*TABLE, edit=edit))
    assert "Hidden rows, which are read too: 3\n  Hidden columns, which are read too: A" in text
    assert "B 1 (shown as 00000)" in text
    assert text.endswith("- sheet 'Old' (hidden): empty")


def test_a_long_sheet_is_read_at_both_ends_and_says_so():
    rows = [[n, n] for n in range(8000)]
    path = workbook(["id", "n"], *rows, ["Total", 9], merged=["C1:D1"], edit=format_far_cell)
    text = told(path, room=1000)
    assert re.search(r"gives 8,001 rows. What follows is only of the first \d+ rows and rows \d+-8002", text)
    assert all(part in text for part in ("row 8002: A 'Total', B 9", "C1:D1", "that were read"))
    assert "Blank, by row number" not in text
    unnumbered = told(with_xml(path, rb' r="\w+"', b""), room=400)
    assert ("only its first" in unnumbered, "gives" in unnumbered) == (True, False)


def test_of_many_wide_sheets_all_are_named_and_what_the_task_mentions_is_told():
    with pd.ExcelWriter("book.xlsx") as book:
        for n in range(20):
            pd.DataFrame(1, range(2), [f"q_{k}" for k in range(150)]).to_excel(book, sheet_name=f"wave{n}")
    text = told("book.xlsx", task="Sum q_140 of wave17.")
    assert re.findall(r"sheet 'wave(\d+)'", text) == list(map(str, range(20)))
    assert re.search(r"'wave17': .*q_140 number.*'wave18'", text, re.DOTALL)
    assert len(text) < 4500


NUMBERS = [["Bob", 41], ["Cy", 7], ["Di", 9]]
WITH_VALUES = {
    "no header": ([["Ada", 36], *NUMBERS], {}),
    "all text": ([["Ada", "London"], ["Bob", "Paris"], ["Cy", "Rome"]], {}),
    "a gap": ([["Ada", None], *NUMBERS], {}),
    "a dash": ([["Ada", "-"], *NUMBERS], {}),
    "fields": ([["name", "Ada"], ["age", 36]], {}),
    "late text": ([["Ada", 36], ["Ada", "n/a"], *NUMBERS], {}),
    "bold row": ([["Bob", "Paris"], ["Ada", "London"], ["Cy", "Rome"]], {"bold": [2]}),
    "title": ([["Pay of Ada"], *TABLE], {"bold": [1], "merged": ["A1:B1"]}),
    "wide title": ([["Pay of", "Ada"], *TABLE], {"bold": [1]}),
    "title block": ([["Client", "Ada"], ["Year", 36], ["Month", "May"], [], *TABLE], {}),
    "footer": ([*TABLE, ["Signed", "Ada"], ["Sum", "=36+1"]], {}),
}


@pytest.mark.parametrize(("rows", "looks"), WITH_VALUES.values(), ids=WITH_VALUES)
def test_under_schema_no_title_footer_or_row_of_data_is_sent(rows, looks):
    text = told(workbook(*rows, **looks), "schema").partition("\n")[2]
    assert re.findall(r"Ada|Bob|Oslo|36", text) == []
    assert "city text" in text or "may be data and is not shown" in text


@pytest.mark.parametrize("bold", [[], [1]])
def test_a_row_of_text_below_a_header_of_years_is_no_header(bold):
    rows = [["name", 2023, 2024], [], ["Ada", "<5", "<5"], ["Bo", 13, 14], ["Cy", 14, 15]]
    assert "Ada" not in told(workbook(*rows, bold=bold), "schema")


def test_a_format_is_told_of_the_last_row_as_of_the_first():
    def as_percent(sheet):
        for cell in sheet["A"]:
            cell.number_format = "0%"

    assert "row 81: A 0.5 (shown as 0%)" in told(workbook(["share"], *[[0.5]] * 80, edit=as_percent))


def test_under_schema_a_total_is_known_by_its_formula():
    path = with_xml(workbook(*TABLE, ["Sum", "=SUM(B2:B4)"]), rb"<v ?/>|<v></v>", b"<v>6</v>")
    assert "row 5: A text, B number (by a formula)\n" in told(path, "schema")


def test_under_schema_a_header_is_sent_below_a_title_or_if_it_is_bold():
    assert "city text, n number" in told(workbook(["Client", "Ada"], [], *TABLE), "schema")
    assert "name text, town text" in told(workbook(["name", "town"], ["Ada", "London"], bold=[1]), "schema")


def test_another_format_is_read_by_pandas():
    pytest.importorskip("odf")
    pd.DataFrame({"zip": ["007", "008"], "n": [1, 2]}).to_excel("a.ods", index=False, startrow=1)
    rows = "row 2: A 'zip', B 'n'\n  row 3: A '007'"
    assert f"3 rows, 2 columns.\n  Blank, by row number: 1\n  {rows}" in told("a.ods")


def test_a_workbook_gets_the_plain_line_without_openpyxl(monkeypatch):
    path = workbook(*TABLE)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert told(path) == f"The file {path!r} ({Path(path).stat().st_size:,} bytes) can be read."
