"""`verify` and `export` of a notebook with a `--plan` cell."""

import shutil
from pathlib import Path
from runpy import run_path
from xml.etree import ElementTree

import nbformat
import pytest

from tests import plans
from tests.cli.test_export import exported, pytest_says
from tests.notebooks import LOAD, agentnb, edit, files_in, read, run_all, write
from tests.scripted import Reply

GOAL = f"%%agent --plan --no-raise\n{plans.GOAL}"
LATE = plans.SALES.replace("above zero", "above zero after 2020").replace(
    "(orders.amount > 0).sum()", "((orders.amount > 0) & (orders.year > 2020)).sum()"
)


@pytest.fixture(autouse=True)
def _no_audit(monkeypatch, own_folder_and_settings):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")


def verdicts(result):
    heads = (line.partition('"')[0].split() for line in result.stdout.splitlines())
    return [" ".join(head) for head in heads if head[:1] in (["PASSED"], ["FAILED"], ["SKIPPED"], ["ERROR"])]


def export_of(path, kind):
    exported(path, "-o", "plain.ipynb", "--force")
    return "\n".join(cell.source for cell in read("plain.ipynb").cells if cell.cell_type == kind)


def values_of(path):
    exec(export_of(path, "code"), namespace := {})
    return namespace


def test_a_steered_plan_is_verified_and_exported_from_the_store_or_from_its_output_alone(model):
    late_code = "sales = orders[(orders.amount > 0) & (orders.year > 2020)]"
    model.says(
        *plans.whole_plan(),
        *(plans.steps(_1=LATE), late_code, Reply("From 2021 on, **c** has 5 of 11.")),
        "worst = totals.idxmin()",
    )
    follow_up = "%%agent --no-tests\nAnd the lowest, as `worst`."
    run_all(path := write("book.ipynb", LOAD, plans.SETUP, GOAL, "%agent retry leave out 2020", follow_up))
    model.says()
    words, values = export_of(path, "markdown"), values_of(path)
    assert (values["totals"].to_dict(), values["worst"]) == ({"a": 2, "b": 4, "c": 5}, "a")
    assert ("5 of 11" in words, "5 of 12" in words) == (True, False)
    exported(path, "--module")
    assert run_path("book.py")["make_totals"](values["sales"]).equals(values["totals"])
    assert "6 passed" in pytest_says("test_book.py")
    assert "# Cell 5\n" in Path("test_book.py").read_text()  # as the user counts, and not after three steps

    early = read(path)
    early.cells.insert(3, nbformat.v4.new_code_cell("most = totals.max()"))
    nbformat.write(early, "early.ipynb")
    assert "`totals` is used before the retry in cell 5" in agentnb("export", "early.ipynb").stderr

    shutil.rmtree(".agentnb")
    assert values_of(path)["totals"].equals(values["totals"])
    result = agentnb("verify", path)
    assert (result.exit_code, model.requests, Path(".agentnb").exists()) == (0, [], False), result.output
    assert verdicts(result) == [
        *(f"PASSED cell {n}{step}" for n in (3, 4) for step in (", step 1", ", step 2", ", step 3", "")),
        "PASSED cell 5",
    ]


def test_a_step_that_fails_is_spelt_out_and_is_repaired_and_accepted_alone(model):
    model.says(*plans.whole_plan())
    run_all(path := write("book.ipynb", LOAD, plans.SETUP, GOAL))
    edit(path, "list('aabbc')", "[*'aabb', None]")
    before = files_in(".agentnb")
    model.says()
    result = agentnb("verify", path, "--junit", "report.xml", "--accept")
    assert (result.exit_code, model.requests) == (1, []), result.output
    [suite] = ElementTree.parse("report.xml").getroot()
    assert [[child.tag for child in case] for case in suite] == [[], ["failure"], ["skipped"], ["failure"]]
    assert suite[1].get("name").startswith('cell 3, step 2 "Total the amount')
    assert "check failed: assert totals.sum() == sales.amount.sum()" in suite[1][0].text
    assert {file.parent.name for file, _ in files_in(".agentnb").items() - before.items()} == {"baselines"}
    assert "does best (step 3)" in export_of(path, "markdown")

    weaker = plans.TOTALS.partition("\nassert set")[0]
    mended = "totals = sales.groupby('shop', dropna=False).amount.sum()"
    model.says(Reply("CONTRADICTION: a shop is missing."), plans.steps(_2=weaker), mended, Reply("Done."))
    result = agentnb("verify", path, "--repair", "--accept")
    assert result.exit_code == 0, result.output
    assert "-assert set(totals.index) == set(sales.shop)" in result.stdout
    words, values = export_of(path, "markdown"), values_of(path)
    assert (values["totals"].sum(), "step 3" in words, "which shop" in words) == (12, False, True)


def test_a_plan_that_is_unfinished_or_not_stored_fails_and_is_not_exported(model):
    model.says(plans.steps(plans.SALES), plans.SALES_CODE, Reply("QUESTION: Best by what?"))
    notebook = run_all(path := write("book.ipynb", LOAD, plans.SETUP, GOAL))
    notebook.cells.append(nbformat.v4.new_code_cell("%%agent --plan\nFind the worst year."))
    nbformat.write(notebook, path)
    shutil.rmtree(".agentnb")
    result = agentnb("verify", path)
    assert verdicts(result) == ["PASSED cell 3, step 1", "FAILED cell 3", "FAILED cell 4"]
    unfinished, unstored = result.stdout.split("FAILED")[1:]
    assert (result.exit_code, "finish it" in unfinished, "plan it" in unstored) == (1, True, True)
    result = agentnb("export", path)
    unfinished, unstored = result.stderr.splitlines()
    assert (result.exit_code, "not finished" in unfinished, "no stored plan" in unstored) == (2, True, True)
