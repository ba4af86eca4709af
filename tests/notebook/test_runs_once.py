"""Run All gives what the user saw, whatever was inserted and however often it is run."""

import pytest

LOAD = "import pandas as pd\ndf = pd.DataFrame({'mass': [6300.0]})"
TO_KG = "%%agent --no-audit -o df\nPut the mass in kg.\n---\nassert df.mass.max() < 100"
ids = pytest.mark.parametrize("ids", [True, False], ids=["with cell ids", "without"])


def run_all(kernel, cells, ids):
    return [kernel.ok(source, f"cell-{n}" if ids else None) for n, source in enumerate(cells)]


@ids
@pytest.mark.parametrize("answer", ["df['mass'] = df.mass / 1000", "df = df.assign(mass=df.mass / 1000)"])
def test_a_change_in_place_is_made_once(kernel, model, ids, answer):
    model.says(answer)
    run_all(kernel, [LOAD, TO_KG], ids)
    (inserted,) = kernel.ok("%agent insert").inserted
    assert inserted.startswith("# agentnb step ")
    id = "cell-1" if ids else None
    for source, id_ in [
        (inserted, None),
        (inserted, None),
        (TO_KG, id),
        (f"{TO_KG}\nassert len(df) == 1", id),
    ]:
        kernel.ok(source, id_)
        assert kernel.value("df.mass.tolist()") == "[6.3]"
    kernel.restart()
    for _ in range(2):
        done = run_all(kernel, [LOAD, TO_KG, "%agent insert", inserted], ids)
        assert (kernel.value("df.mass.tolist()"), done[2].inserted) == ("[6.3]", [])
    assert len(model.requests) == 1


def test_two_steps_on_one_variable_rerun_in_any_order(kernel, model):
    double = "%%agent --no-tests -o df\nDouble the mass."
    model.says("df['mass'] /= 1000", "df['mass'] *= 2")
    run_all(kernel, [LOAD, TO_KG, double], True)
    for source, id, mass in [(double, "cell-2", 12.6), (TO_KG, "cell-1", 6.3), (double, "cell-2", 12.6)]:
        kernel.ok(source, id)
        assert kernel.value("df.mass.tolist()") == f"[{mass}]"
    kernel.ok("df = df.reset_index()")
    assert kernel.ok(double, "cell-2").run.warnings[0].kind == "applied-twice"


@ids
def test_an_old_inserted_copy_never_overwrites_a_repaired_result(kernel, model, ids):
    cell = "%%agent --no-audit --insert\nAdd up `rows` as `total`.\n---\nassert total == 3"
    model.says("total = sum(rows)")
    (old,) = run_all(kernel, ["rows = [1, 2]", cell], ids)[1].inserted
    kernel.restart()
    model.says("total = sum(row for row in rows if row > 0)")
    done = run_all(kernel, ["rows = [1, 2, -999]", cell, old], ids)
    assert kernel.value("total") == "3"
    assert "This cell was not run" in done[2].printed
    assert done[1].inserted[0].endswith("if row > 0)")


def test_an_inserted_cell_that_the_user_has_edited_runs_as_edited(kernel, model):
    model.says("df['mass'] = df.mass / 1000")
    run_all(kernel, [LOAD, TO_KG], True)
    (inserted,) = kernel.ok("%agent insert").inserted
    kernel.ok(inserted.replace("1000", "100"))
    assert kernel.value("df.mass.tolist()") == "[63.0]"


def test_the_helpers_of_inserted_code_disturb_no_later_cell(kernel, model):
    model.says("limit = 1\ncounts = len(rows)\ntotal = counts + limit", "counts = 7")
    cells = ["rows, limit = [1, 2], 99", "%%agent --no-audit --insert\nMake `total`.\n---\nassert total == 3"]
    (inserted,) = run_all(kernel, cells, True)[1].inserted
    kernel.ok(inserted)
    kernel.ok("%%agent --no-audit\nMake `counts`.\n---\nassert counts == 7")
    assert kernel.value("(total, counts, limit)") == "(3, 7, 99)"


def test_a_later_cell_cannot_silently_redefine_an_earlier_ones_function(kernel, model):
    model.says("def clean(x):\n    return x.strip()", "def clean(x):\n    return 0\nn = 1")
    kernel.ok("%%agent --no-audit\nWrite `clean`.\n---\nassert clean(' a') == 'a'", "a")
    done = kernel.execute(
        "%%agent --no-audit -n 1\nUse `clean` to make `n`.\n---\nassert clean('b') == 0 and n", "b"
    )
    assert done.error.startswith("RunFailed")
    assert kernel.value("clean(' a')") == "'a'"


def test_a_later_cell_cannot_silently_take_the_name_of_a_result_that_stayed_behind(kernel, model):
    model.says("rows = (n for n in [1])")
    kernel.ok("%%agent --no-audit\nMake `rows`.\n---\nassert next(rows) == 1", "a")
    done = kernel.execute("%%agent --no-audit\nUse `rows` to make `n`.\n---\nassert rows and n", "b")
    assert "`rows` is made by the step" in done.error
