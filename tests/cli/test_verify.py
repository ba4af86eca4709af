import shutil
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest

from agentnb.record import MIME_TYPE
from tests.notebooks import LOAD, agentnb, edit, files_in, read, stored, write
from tests.scripted import Reply

SAMPLE = Path(__file__).parents[1] / "formats" / "run-1.ipynb"


@pytest.fixture(autouse=True)
def _no_audit(monkeypatch, own_folder_and_settings):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_with_no_store_the_saved_output_is_replayed_and_nothing_is_written(model):
    Path("my folder").mkdir()
    path = shutil.copy(SAMPLE, "my folder/é.ipynb")
    before = files_in("my folder")
    result = agentnb("verify", path)
    assert result.exit_code == 0, result.output
    assert 'PASSED cell 3 "Add up `numbers` as `total`.": passed 1 check' in lines(result)[1]
    assert "replayed, no model call" in lines(result)[1]
    assert (files_in("my folder"), model.requests) == (before, [])


def test_whatever_the_notebook_says_the_model_is_off_and_failures_count(model):
    flags = "--no-offline --no-replay --no-raise"
    path = write(
        "book.ipynb",
        f"{LOAD}\n%config AgentNB.offline = False\n%config AgentNB.store = 'kept'\n%env AGENTNB_OFFLINE=0",
        stored("Make `a`.", "a = 1", "assert a == 1", outputs="a", flags=flags, folder="kept"),
        "%agent retry make it simpler\n%cd kept",  # the store stays where the extension was loaded
        stored(
            "Make `b` <&>.", "b = 1", "assert b == 2, '\\x1b[2J'", outputs="b", flags=flags, folder="kept"
        ),
        "%%agent --draft-tests\nMake `d`.",
        "%%agent\nMake `c`.\n---\nassert c == 1",
        "%%agent\nMake `e`.\n---\nassert e == 1",
    )
    before = files_in("kept"), path.read_bytes()
    result = agentnb("verify", path, "--junit", "out/report.xml")
    assert (result.exit_code, model.requests) == (1, []), result.output
    assert (files_in("kept"), path.read_bytes()) == before
    assert "check on line 4 failed: assert b == 2" in result.stdout
    assert "no passing code is stored" in result.stdout
    assert lines(result)[-1] == "1 passed, 2 failed, 2 skipped"
    [suite] = ElementTree.parse("out/report.xml").getroot()
    assert [[child.tag for child in case] for case in suite] == [
        [], ["failure"], ["skipped"], ["failure"], ["skipped"]
    ]  # fmt: skip
    assert (suite.get("failures"), suite[1].get("name")) == ("2", 'cell 4 "Make `b` <&>."')


@pytest.mark.parametrize(
    ("first", "options", "code", "message"),
    [
        ("open('absent.csv')", [], 2, "cell 1: could not run FileNotFoundError"),
        ("assert 1 == 2", [], 1, "cell 1: a check failed"),
        ("x = 1", [], 2, "No cell above it has run `%load_ext agentnb`"),
        (LOAD, [], 2, "Line 4: the tests are not valid Python"),
        ("import os; os._exit(1)", [], 2, "the kernel died"),
        ("import time; time.sleep(99)", ["--timeout", 1], 2, "still running after 1 s"),
        ("x = 1", ["--kernel", "absent"], 2, "no kernel named 'absent'"),
    ],
)
@pytest.mark.heavy
def test_what_stops_a_notebook_is_named(first, options, code, message):
    result = agentnb("verify", write("book.ipynb", first, "%%agent\nMake it.\n---\nassert a =="), *options)
    assert result.exit_code == code
    assert message in " ".join(lines(result))


def test_each_unusable_file_gets_a_plain_message_and_a_place_in_the_report():
    Path("folder").mkdir()
    Path("table.csv").write_text("a,b\n1,2\n")
    Path("list.json").write_text("[1]")
    Path("cells.ipynb").write_text('{"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [{}]}')
    write("plain.ipynb", "x = '%%agent'", "%%agentx")
    names = ["absent.ipynb", "folder", "table.csv", "list.json", "cells.ipynb", "plain.ipynb"]
    result = agentnb("verify", *names, "--junit", "report.xml")
    reasons = [
        "no such file",
        "cannot be read",
        *["not a Jupyter notebook"] * 3,
        "no `%%agent` or `%%check` cells",
    ]
    assert result.exit_code == 2
    assert all(why in line for why, line in zip(reasons, lines(result)[1::2], strict=True)), result.output
    assert len(ElementTree.parse("report.xml").findall(".//error")) == 6


def test_a_saved_run_from_a_newer_version_is_passed_over_with_a_warning():
    notebook = read(SAMPLE)
    notebook.cells[0].source = "assert False"  # the warning comes before any cell is run
    notebook.cells[-1].outputs[0].data[MIME_TYPE]["format"] = 99
    nbformat.write(notebook, "book.ipynb")
    result = agentnb("verify", "book.ipynb")
    assert result.exit_code == 1
    assert "saved output of cell 3 was not used" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repair"], "book.repaired.ipynb exists"),
        (["--repair", "--force", "-o", "link.ipynb"], "never overwritten"),
        (["-o", "new.ipynb"], "--output names the result of --repair"),
        (["--junit", "book.repaired.ipynb"], "not the notebook"),
    ],
)
def test_no_file_of_the_users_is_overwritten(options, message):
    shutil.copy(SAMPLE, "book.ipynb")
    Path("link.ipynb").symlink_to("book.ipynb")
    Path("book.repaired.ipynb").write_text("mine")
    before = files_in(".")
    result = agentnb("verify", "book.ipynb", *options)
    assert (result.exit_code, files_in(".")) == (2, before)
    assert message in result.output


def test_repair_with_a_broken_endpoint_could_not_run(model):
    edit(shutil.copy(SAMPLE, "book.ipynb"), "== 6", "== 7")
    model.says(Reply(status=401, body={"message": "bad key"}))
    result = agentnb("verify", "book.ipynb", "--repair")
    assert result.exit_code == 2
    assert lines(result)[1].startswith("ERROR cell 3")


def test_repair_rewrites_inserted_code_but_never_runs_it_in_the_kernel(model):
    path = write(
        "book.ipynb",
        LOAD,
        stored("Make `a`.", "a = 1", "assert a == 2", outputs="a"),
        "a = 1  # inserted",
        "assert a == 2",
        stored("Make `f`.", "def f(): return 1", "assert f() == 2", outputs="f"),
        "def f():\n    return 1",
        "assert f() == 2 and 'stand-in' in repr(f)",
        stored("Make `g`.", "g = (n for n in [1])", "assert next(g) == 2", outputs="g"),
        "g = (n for n in [1])",
        "next(g)",
    )
    model.says("a = 2", "def f(): return 2", "g = (n for n in [2])")
    result = agentnb("verify", path, "--repair")
    cells = read("book.repaired.ipynb").cells
    assert [(cell.source.partition("\n")[2], cell.execution_count) for cell in (cells[2], cells[5])] == [
        ("a = 2", None),
        ("def f(): return 2", None),
    ]
    assert (result.exit_code, lines(result)[-1]) == (2, "3 passed, 1 could not run")
    assert "It defines `g`. Read it in the new notebook" in result.stdout
