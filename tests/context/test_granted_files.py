"""What the model is told of granted files, and that telling it leaves them alone."""

import gzip
import re
import sqlite3
import subprocess
import sys
import zipfile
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
    assert len({*previewed(text), "d/zz_export.csv"}) <= 4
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
    assert "such as \\xe9, in" in text
    assert "Its first and last lines:\n```\nfirst\n" in text
    assert text.endswith("\n[…]\n" + "0123456789\n" * 4 + "last \\xe9\n```")


def test_one_long_line_shows_its_start_and_an_empty_file_says_so():
    write({"a.json": str(list(range(9000))), "b.csv": ""})
    assert re.search(r"It has 1 line:\n```\n\[0, 1, .*, 400, .*…\n```\nLong lines are cut", told("a.json"))
    assert told("b.csv") == f"{plain('b.csv')} It is empty."


@pytest.mark.parametrize("odd", [b"day;amount\n1;2\n", b"Sales\nday,amount\n1,2\n", b"day,cents\n1,2\n"])
def test_the_one_file_of_a_series_with_another_layout_is_previewed_too(odd):
    write(SHOP | {"d/sales/2013.csv": odd})
    assert previewed(told("d/sales")) == ["d/sales/2001.csv", "d/sales/2013.csv"]
    assert previewed(told("d/sales", "schema")) == ["d/sales/2001.csv"]


def test_a_byte_that_is_not_utf_8_is_found_in_the_middle_of_a_huge_file():
    rows = "1,Malmö\n".encode() * 1_000_000
    write({"a.csv": b"n,town\n" + rows + b"2,Tr\xe9guier\n" + rows})
    assert "not UTF-8: it has bytes such as \\xe9, in this line:\n```\n2,Tr\\xe9guier\n" in told("a.csv")


def test_no_bytes_of_another_encoding_are_shown_as_the_utf_8_that_they_happen_to_be():
    write({"a.csv": "时间,n\n".encode("gbk")})
    assert told("a.csv").endswith("All of it:\n```\n\\xca\\xb1\\xbc\\xe4,n\n```")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_read_with_no_byte_order_mark(encoding):
    write({"a.txt": "n\ttown\r\n1\tMalmö\r\n".encode(encoding)})
    remark = f"It is {encoding.upper()} with no byte-order mark, not UTF-8."
    assert told("a.txt").endswith(f"{remark} All of it:\n```\nn\ttown\n1\tMalmö\n```")


def test_a_compressed_file_shows_the_text_inside():
    write({"a.csv.gz": gzip.compress(b"n,town\n1,Oslo\n")})
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", "n,town\n1,Oslo\n")
    for path in ("a.csv.gz", "a.zip"):
        assert told(path).endswith("of the text inside. All of it:\n```\nn,town\n1,Oslo\n```")
        assert told(path, "schema") == plain(path)


@pytest.mark.parametrize("padding", ["", ";;", ";on page 1;"])
def test_a_long_title_does_not_hide_the_header_or_the_line_that_it_is_on(padding):
    title = [f"Remark {n} on this statement of your account{padding}" for n in range(60)]
    write({"a.csv": "\n".join([*title, "day;payee;amount", *["1;Ann;2,50"] * 900])})
    lines = told("a.csv").split("```\n")[1].splitlines()
    at = lines.index("day;payee;amount")
    assert at - 1 + int(re.search(r"… (\d+) lines", "".join(lines[:at]))[1]) == 60
    assert lines[at + 1] == "1;Ann;2,50"


def test_what_makes_lines_differ_from_rows_is_said():
    write({"a.csv": "n,note\n" + '1,"two\nlines"\n' * 500, "b.csv": "n\r1\r"})
    assert "It has 1,001 lines (a quoted value may take several):" in told("a.csv")
    assert "Its lines end in CR alone." in told("b.csv")
