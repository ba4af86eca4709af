"""What the model is told of granted files, and that telling it leaves them alone."""

import datetime as dt
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentnb.context import granted_files
from agentnb.context.sharing import sharing_policy
from agentnb.sandbox.files import find_files

ORDERS = pa.table({"city": ["Oslo", "Lima", "Oslo"], "price": [2.5, 4.0, 1.0], "year": [2023, 2024, 2024]})


def told(grant, share="sample", task=""):
    return "\n".join(granted_files.for_code(find_files([grant])[grant], sharing_policy(share), task))


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def previewed(text):
    return re.findall(r"The file '(.*?)' ", text)


def plain(path):
    return f"The file {path!r} ({Path(path).stat().st_size:,} bytes) can be read."


def workbook(*rows, bold=False):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.title = "Q1 sales"
    for row in rows:
        book.active.append(row)
    for cell in book.active[1] if bold else ():
        cell.font = openpyxl.styles.Font(bold=True)
    book.create_sheet("Notes")
    book.save("book.xlsx")
    return "book.xlsx"


@pytest.fixture(params=["sqlite3", "duckdb"])
def library(request):
    return request.param


@pytest.fixture
def live_database(library):
    """Open in this process, with its rows still in the log."""
    connection = pytest.importorskip(library).connect("shop.db")
    if library == "sqlite3":
        connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("CREATE TABLE orders (city TEXT, price DOUBLE)")
    connection.execute("INSERT INTO orders VALUES ('Oslo', 2.5), ('Lima', 4)")
    connection.execute("CREATE VIEW cities AS SELECT city FROM orders")
    connection.commit()
    yield connection
    connection.close()


def test_a_database_in_use_is_described_and_keeps_its_files_and_locks(live_database, library):
    def files():
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in Path().glob("shop*")}

    before = files()
    assert "- orders: 2 rows, 2 columns: city " in told("shop.db", "schema")
    assert "- cities: view, 1 column: city" in told("shop.db", "schema")
    assert "Oslo" not in told("shop.db", "schema")
    assert "e.g. 'Oslo', 2.5" in told("shop*")
    assert told("shop*").count("The file") == 1
    assert files() == before
    take_over = f"import {library}; {library}.connect('shop.db').execute('PRAGMA journal_mode = DELETE')"
    assert b"lock" in subprocess.run([sys.executable, "-c", take_over], capture_output=True).stderr


def test_a_database_that_is_being_written_is_described_as_committed():
    connection = sqlite3.connect("a.sqlite")
    connection.executescript("CREATE TABLE t (n); BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)")
    assert "- t: 0 rows, 1 column: n" in told("a.sqlite")


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("a.db", b"SQLite format 3\0"),
        ("a.duckdb", b"12345678DUCK"),
        ("a.xlsx", b"PK"),
        ("a.parquet", b"PAR1"),
    ],
)
def test_a_damaged_file_gets_the_plain_line(path, start):
    Path(path).write_bytes(start + b"\0\xff" * 5000)
    assert told(path) == plain(path)


def test_a_workbook_gets_the_plain_line_without_openpyxl(monkeypatch):
    path = workbook(["a"], [1])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert told(path) == plain(path)


def test_a_workbook_is_described_by_its_sheets():
    path = workbook(["Sales report"], [], ["city", "day"], *[["Oslo", dt.datetime(2024, 1, 2)]] * 2)
    line = "- sheet 'Q1 sales': starts at row 3 (skiprows=2), 2 rows, 2 columns: city text, day datetime"
    assert told(path, "schema").splitlines()[1:] == [line, "- sheet 'Notes': empty, 0 columns"]
    assert "e.g. 'Oslo', 2024-01-02" in told(path)


@pytest.mark.parametrize(
    "rows",
    [
        [["Ada", 36], ["Bob", 41], ["Cy", 7]],
        [["Ada", "London"], ["Bob", "Paris"], ["Cy", "Rome"]],
        [["Ada", None], ["Bob", 41], ["Cy", 7]],
        [["name", "Ada"], ["age", 36]],
    ],
)
def test_a_first_row_that_may_be_data_is_a_value(rows):
    text = told(workbook(*rows), "schema")
    assert "may be data and is not shown" in text
    assert not any(value in text for value in ("Ada", "Bob", "36"))


def test_a_bold_first_row_is_a_header():
    assert "name text, town text" in told(workbook(["name", "town"], ["Ada", "London"], bold=True), "schema")


def test_a_parquet_file_is_described_by_its_columns():
    pq.write_table(ORDERS, "orders.parquet")
    assert told("orders.parquet", "schema").endswith(
        "3 rows, 3 columns: city string, price double, year int64"
    )
    assert "e.g. 'Oslo', 2.5, 2023" in told("orders.parquet")


def test_a_folder_of_parts_is_one_table_and_its_partitions_are_values():
    pq.write_to_dataset(ORDERS, "orders", partition_cols=["city"])
    Path("orders/_SUCCESS").touch()
    assert "Oslo" not in told("orders", "schema")
    assert told("orders", "schema").endswith(
        "The folder 'orders' can be read as one table. It holds 2 Parquet files, partitioned by the further "
        "columns city\n- its table: 3 rows, 2 columns: price double, year int64"
    )


def test_parquet_files_with_other_columns_are_described_one_by_one():
    Path("data").mkdir()
    pq.write_table(ORDERS, "data/a.parquet")
    pq.write_table(ORDERS.select(["year"]), "data/b.parquet")
    assert told("data").count("It is a Parquet file") == 2


@pytest.mark.parametrize("above", ["", "Survey of 2024\n\n"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_wide_header_says_that_it_is_cut_and_how_wide_it_is(delimiter, above):
    header = delimiter.join(f"answer_{n}" for n in range(900))
    number = "1.5" if delimiter == "," else "1,5"
    Path("wide.csv").write_text(f"{above}{header}\n{delimiter.join([number] * 900)}\n")
    text = told("wide.csv", task="Sum answer_899.")
    assert "Long lines are cut at 300 characters." in text
    assert "900 columns: answer_0, " in text
    assert ", answer_899, and " in text
    assert told("wide.csv", "schema") == plain("wide.csv")


def test_a_document_keeps_the_wording_that_finds_it_in_the_store(live_database):
    Path("wide.csv").write_text("a," * 200)
    assert granted_files.for_document(["shop.db", "wide.csv"], sharing_policy("sample")) == [
        plain("shop.db"),
        f"{plain('wide.csv')} It starts:\n```\n{'a,' * 150}\n```",
    ]


SHOP = {
    **{f"d/sales/{year}.csv": "day,amount\n1,2\n" for year in range(2001, 2025)},
    **{
        f"d/{name}.csv": "id,note\n1,a\n"
        for name in ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "Cities"]
    },
    "d/zz_export.csv": "Our stock\n\nwarehouse,pallets\nA,3\n",
}


@pytest.mark.parametrize(
    ("task", "first"),
    [
        ("Which city is largest?", "d/Cities.csv"),
        ("What were the sales in 2017?", "d/sales/2017.csv"),
        ("How many pallets has each warehouse?", "d/zz_export.csv"),
        ("Add the pallets and sales by warehouse to gnu.csv.", "d/gnu.csv"),
    ],
)
def test_previews_go_to_the_files_that_the_task_is_about_and_to_one_of_a_series(task, first):
    write(SHOP)
    text = told("d", task=task)
    assert previewed(text)[0] == first
    assert len(previewed(text)) == 3
    assert sum("sales" in path for path in previewed(text)) <= 1
    assert all(name in text for name in ("34 files", "'{2001..2024}.csv' (24 files)", "'hen.csv'"))


def test_each_named_file_of_a_series_is_previewed():
    write(SHOP)
    assert previewed(told("d/sales", task="Is 2003.csv like 2020.csv?")) == [
        "d/sales/2003.csv",
        "d/sales/2020.csv",
    ]


def test_under_schema_no_content_is_told_or_decides_what_is():
    write(SHOP)
    text = told("d", "schema", "How many pallets?")
    assert (text, "pallets" in text, "amount" in text) == (told("d", "schema"), False, False)


def test_a_small_file_is_sent_whole_in_a_fence_that_it_cannot_close():
    text = "é" * 990 + "\n```\n" + "b\n" * 500
    write({"a.md": text})
    assert told("a.md") == f"{plain('a.md')} All of it:\n````\n{text}````"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_larger_file_shows_its_title_its_footer_its_length_and_its_encoding(newline, encoding):
    lines = [
        "Title",
        "n,town",
        *(f"{n},{'Malmö' if n == 500 else 'Oslo'}" for n in range(1000)),
        "Source: us",
    ]
    write({"a.csv": newline.join(lines).encode(encoding)})
    text = told("a.csv")
    assert "It has 1,003 lines:\n```\nTitle\nn,town\n" in text
    assert "\n7,Oslo\n[… 988 lines …]\n996,Oslo\n" in text
    assert text.endswith("\nSource: us\n```")
    assert ("not UTF-8" in text, "byte-order" in text) == ("8" not in encoding, "sig" in encoding)


def test_empty_rows_do_not_hide_a_footer():
    write({"a.csv": "a,b\n" + "1,2\n" * 600 + "Source: us,\n" + ",\n" * 50})
    assert "[… 587 lines …]\n" + "1,2\n" * 4 + "Source: us,\n[… 50 lines with no values …]" in told("a.csv")


def test_a_huge_file_shows_both_ends_and_claims_no_length():
    write({"a.log": b"first\n" + b"0123456789\n" * 2_000_000 + b"last \xe9\n"})
    text = told("a.log")
    assert "such as \\xe9. Its first and last lines:\n```\nfirst\n" in text
    assert text.endswith("\n[…]\n" + "0123456789\n" * 4 + "last \\xe9\n```")


def test_one_long_line_shows_its_start_and_an_empty_file_says_so():
    write({"a.json": str(list(range(9000))), "b.csv": ""})
    assert re.search(r"It has 1 line:\n```\n\[0, 1, .*, 400, .*…\n```\nLong lines are cut", told("a.json"))
    assert told("b.csv") == f"{plain('b.csv')} It is empty."
