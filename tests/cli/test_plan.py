"""`agentnb plan`."""

import os
import signal
from pathlib import Path

import pytest

from agentnb.cell.flags import parse_flags
from agentnb.cell.magic_line import split_agent_cell
from agentnb.cli.notebook_file import runs_in
from tests.notebooks import LOAD, agentnb, files_in, read
from tests.plans import steps
from tests.scripted import Reply

GOAL = "Find out which shop does best."
READ = "Read the orders, as a table `orders`.\n---\nassert len(orders) == 3"
SAVE = (
    "Total `orders` per shop as `totals`, and save that in ../out/totals.csv.\n---\n"
    "assert totals.sum() == orders.amount.sum()"
)
COUNT = "Count the rows of `orders`, as `rows`.\n---\nassert rows == len(orders)"


@pytest.fixture(autouse=True)
def _orders(monkeypatch, own_folder_and_settings):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    Path("my data").mkdir()
    Path("my data/orders.csv").write_text("shop,amount\na,1\nb,2\nb,3\n")


def reading(path):
    return f"import pandas as pd\norders = pd.read_csv('{path}')"


def test_the_notebook_verifies_from_another_folder_and_says_nothing_of_the_endpoint(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_SHARE", "schema")
    monkeypatch.setenv("SHOP_TOKEN", "made-up-0f3a9c1e")
    saving = "# ASSUMPTION: Amounts are net.\ntotals = orders.groupby('shop').amount.sum()\n"
    model.says(
        steps(READ, SAVE),
        reading("../my data/orders.csv"),
        f"{saving}totals.to_csv('../out/totals.csv')",
        Reply("Shop **b** does best.\x1b[2J <img src=x>"),
    )
    grants = ["--file", "my data/", "--write", "out/", "--env", "SHOP_TOKEN"]
    settings = ["--timeout", "2min", "--base-url", model.url, "-n", 2]
    result = agentnb("plan", GOAL, "-o", "books/shops.ipynb", *grants, *settings)
    assert result.exit_code == 0, result.output
    assert "Shop **b** does best.\\x1b[2J" in result.stdout
    assert Path("out/totals.csv").read_text() == "shop,amount\na,1\nb,5\n"
    assert (Path("books/.agentnb").is_dir(), Path(".agentnb").exists()) == (True, False)

    load, words, *cells = read("books/shops.ipynb").cells
    assert (load.source, "does best" in words.source, "<img" in words.source) == (LOAD, True, False)
    assert "Amounts are net." in words.source
    assert [run.output_names for cell in cells for run in runs_in(cell)] == [["orders"], ["totals"]]
    flags = parse_flags(split_agent_cell(cells[1].source)[0])
    assert (flags.files, flags.write, flags.env) == (["../my data/"], ["../out/"], ["SHOP_TOKEN"])
    assert {name: v for name, v in flags.settings.items() if v} == {"share": "schema", "timeout": "2min"}
    text = Path("books/shops.ipynb").read_text()
    assert [private for private in (model.url, "0f3a9c1e", os.getcwd()) if private in text] == []

    model.says()
    Path("out/totals.csv").unlink()
    result = agentnb("verify", "books/shops.ipynb")
    assert (result.exit_code, model.requests, Path("out/totals.csv").exists()) == (0, [], True), result.output
    assert ("2 passed" in result.stdout, "no-baseline" in result.stdout) == (True, False)


def test_no_stop_loses_a_step_and_each_says_how_to_go_on(model):
    def plan(*replies, goal=GOAL, interrupt_at=0):
        model.says(*replies)
        model.on_request = lambda: len(model.requests) == interrupt_at and os.kill(os.getpid(), signal.SIGINT)
        return agentnb("plan", goal, "--file", "my data/orders.csv", "-o", "shops.ipynb")

    result = plan(steps(READ, COUNT), reading("my data/orders.csv"), Reply(delay=2), interrupt_at=3)
    assert (result.exit_code, "same command again" in result.stderr) == (130, True), result.output
    result = plan(Reply(status=401, body={"message": "bad key"}))
    assert (result.exit_code, "with 1 step that passed" in result.stderr) == (2, True), result.output
    result = plan("rows = len(orders)", Reply("QUESTION: Best by what?"))
    assert (result.exit_code, len(model.requests), Path("shops.ipynb").exists()) == (1, 2, False)
    assert ("Best by what?" in result.stdout, "answer to the goal" in result.stderr) == (True, True)

    result = plan(Reply("No step has to change."), Reply("It is b."), goal=f"{GOAL} By amount.")
    assert (result.exit_code, len(model.requests)) == (0, 2), result.output
    assert [run.calls for cell in read("shops.ipynb").cells for run in runs_in(cell)] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([GOAL, "-o", "mine.ipynb"], "Add --force"),
        ([GOAL, "-o", "new/book.py"], "must end in .ipynb"),
        ([GOAL, "-o", "mine.ipynb/book.ipynb"], "cannot be written"),
        ([" \n"], "goal is empty"),
        ([f"{GOAL}\n---\nassert best"], "has no tests"),
        ([GOAL, "--file", "absent.csv"], "`--file absent.csv` matches no file"),
        ([GOAL, "--file", ""], "empty path"),  # which would be all of this folder
        (["Explore `my data/orders.csv`."], 'Add `--file "my data/orders.csv"`'),
        ([GOAL, "--write", "a\nb"], "cannot be written on a cell's first line"),
        ([GOAL, "--env", "NOT_SET_ANYWHERE"], "Set NOT_SET_ANYWHERE"),
        ([GOAL, "--timeout", "soon"], "`timeout` must be"),
    ],
)
def test_bad_input_is_refused_before_any_model_call(endpoint, arguments, message):
    Path("mine.ipynb").write_text("mine")
    before = files_in(".")
    result = agentnb("plan", "-o", "new/book.ipynb", *arguments)
    assert (result.exit_code, endpoint.requests, files_in("."), Path("new").exists()) == (
        2,
        [],
        before,
        False,
    )
    assert message in result.stderr
