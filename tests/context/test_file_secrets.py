"""A granted table's secret columns are masked however it was saved, and its other columns are not."""

import csv
import gzip
import io
from pathlib import Path

import openpyxl
import pytest

from agentnb.cell.task import Task
from agentnb.context import granted_files
from agentnb.context.filter import Filter
from agentnb.context.sharing import sharing_policy
from agentnb.text.masking import Secrets


def heard(path, printed=""):
    """Its description, and what code has printed from it."""
    (told,) = granted_files.for_code([path], sharing_policy("sample"), "")
    return Filter(Secrets(()), Task("Go.", files=(path,))).mask(f"{told}\n\n{printed}")


def saved(rows, path, encoding="utf-8", **dialect):
    if path.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        csv.writer(text := io.StringIO(), **dialect).writerows(rows)
        data = text.getvalue().encode(encoding)
        Path(path).write_bytes(gzip.compress(data) if path.endswith(".gz") else data)
    return path


USERS = [[f"Ann{n}", f"canary {n}", f"canary {n}b"] for n in range(40)]
TWO = [row[:2] for row in USERS]
LAYOUTS = {
    "long title": [*[["Exported by the shop"]] * 15, ["name", "password"], *TWO],
    "secret title": [["Passwords"], ["name", "password"], *TWO],
    "group": [["name", "Password", None], [None, "old", "new"], *USERS],
    "split label": [["user", "API"], ["name", "key"], *TWO],
    "repeated label": [["name", "password", "password"], *USERS],
    "second table": [["town", "n"], *[["Oslo", 1]] * 40, [], ["name", "password"], *TWO],
    "ragged": [["name", "password"], *([*row, None] for row in TWO)],
}


@pytest.mark.parametrize("path", ["u.csv", "u.xlsx"])
@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_a_secret_column_is_masked_wherever_its_label_stands(rows, path):
    text = heard(saved(rows, path), "canary 20")
    assert ("canary" in text, "Ann39" in text) == (False, True)


@pytest.mark.parametrize(
    ("path", "encoding", "label", "letter"),
    [
        ("u.csv", "cp1252", "contraseña", "ä"),
        ("u.csv", "gbk", "密码", "时"),
        ("u.csv", "cp932", "password", "ソ"),
        ("u.txt", "utf-16-le", "password", "ä"),
        ("u.csv.gz", "utf-8", "password", "ä"),
    ],
)
def test_a_secret_is_masked_in_the_preview_and_as_code_decodes_it(path, encoding, label, letter):
    rows = [["name", label], *([f"Ann{n}", f"{letter}canary{n}"] for n in range(6000))]
    rows[5000].append("a stray cell")
    text = heard(saved(rows, path, encoding, delimiter=";"), f"{letter}canary4999 {letter}canary5500")
    assert ("canary" in text, "Ann5999" in text) == (False, True)


def test_a_secret_in_the_middle_of_a_long_sheet_is_known():
    rows = [["name", "password"], *([n, f"canary{n}"] for n in range(3000))]
    assert "canary" not in heard(saved(rows, "u.xlsx"), "canary1500")


@pytest.mark.parametrize("path", ["u.csv", "u.xlsx"])
def test_a_value_that_reads_like_a_label_masks_nothing(path):
    rows = [["id", "topic"], [1, "Printer"], [2, "Password"], *([n, "Network down"] for n in range(3, 9))]
    assert "[masked]" not in heard(saved(rows, path))
