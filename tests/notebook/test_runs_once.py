"""Run All gives what the user saw, whatever was inserted and however often it is run."""

import shutil

import pytest

pytestmark = pytest.mark.shared_kernel

LOAD = "import pandas as pd\ndf = pd.DataFrame({'mass': [6300.0]})"
TO_KG = "%%agent --no-audit -o df\nPut the mass in kg.\n---\nassert df.mass.max() < 100"
DOUBLE = "%%agent --no-tests -o df\nDouble the mass."
ids = pytest.mark.parametrize("ids", [True, False], ids=["with cell ids", "without"])


def run_all(kernel, cells, ids):
    return [kernel.ok(source, f"cell-{n}" if ids else None) for n, source in enumerate(cells)]


def mass(kernel):
    return float(kernel.value("df.mass.item()"))


@pytest.fixture
def inserted(kernel, model):
    """The code of a step that has put the mass in kg."""
    model.says("df['mass'] = df.mass / 1000")
    run_all(kernel, [LOAD, TO_KG], True)
    return kernel.ok("%agent insert").inserted[0]


@ids
@pytest.mark.parametrize("answer", ["df['mass'] = df.mass / 1000", "df = df.assign(mass=df.mass / 1000)"])
def test_a_copy_that_follows_its_step_is_skipped(kernel, model, ids, answer):
    model.says(answer)
    run_all(kernel, [LOAD, TO_KG], ids)
    (inserted,) = kernel.ok("%agent insert").inserted
    for _ in range(2):
        assert kernel.ok(inserted).printed.startswith("Skipped")
    kernel.restart()
    done = run_all(kernel, [LOAD, TO_KG, "%agent insert", "df = df.assign(tall=True)", inserted], ids)
    assert (mass(kernel), kernel.value("list(df)"), done[2].inserted) == (6.3, "['mass', 'tall']", [])
    run_all(kernel, [f"%%time\n{LOAD.replace('63', '50')}", inserted], False)
    assert (mass(kernel), len(model.requests)) == (5.0, 1)


def test_a_copy_with_no_comment_is_skipped_only_right_after_its_step(kernel, inserted):
    bare = "df['mass'] = df.mass / 1000"
    assert (kernel.ok(bare).printed.startswith("Skipped"), mass(kernel)) == (True, 6.3)
    run_all(kernel, ["df['mass'] = 5000.0", bare], False)
    assert mass(kernel) == 5


def test_an_edited_copy_stops_and_runs_as_written_once_its_step_is_gone(kernel, inserted):
    edited = inserted.replace("1000", "100")
    assert "Keep one of the two cells" in kernel.execute(edited).error
    assert mass(kernel) == 6.3
    run_all(kernel, [LOAD, edited], True)
    assert mass(kernel) == 63


@ids
@pytest.mark.parametrize("copy_first", [False, True])
def test_a_reworded_step_and_its_old_copy_never_both_change_the_variable(kernel, inserted, ids, copy_first):
    kernel.restart()
    shutil.rmtree(".agentnb")
    cells = [(TO_KG.replace("Put the mass in", "Turn it into"), "cell-1" if ids else None), (inserted, None)]
    first, second = cells[::-1] if copy_first else cells
    kernel.ok(LOAD)
    kernel.ok(*first)
    done = kernel.execute(*second)
    if copy_first and not ids:  # nothing ties these words to that copy
        assert done.run.warnings[0].kind == "applied-twice"
    else:
        assert ("Keep one of the two cells" in done.error, mass(kernel)) == (True, 6.3)


def test_a_step_that_was_moved_and_reworded_is_not_taken_for_another_than_its_copys(kernel, inserted):
    kernel.ok(LOAD)
    kernel.ok(TO_KG.replace("Put the mass in", "Turn it into"), "pasted")
    assert ("Keep one of the two cells" in kernel.execute(inserted).error, mass(kernel)) == (True, 6.3)


def test_a_step_starts_again_only_from_its_own_last_result(kernel, model, inserted):
    kernel.ok(f"{TO_KG}\nassert len(df) == 1", "cell-1")
    model.says("df['mass'] *= 2")
    for source, id in [(DOUBLE, "cell-2"), ("copy = df.copy()\ndf = copy", None), (DOUBLE, "cell-2")]:
        kernel.ok(source, id)
    assert mass(kernel) == 12.6
    stopped = kernel.execute(TO_KG.replace("-o", "--second-opinion -o"), "cell-1")
    assert ("Rerun from the cell that loads `df`" in stopped.error, mass(kernel)) == (True, 12.6)
    kernel.ok("def label(table): table['label'] = 'a'\nlabel(df)")
    assert "has changed again since" in kernel.execute(DOUBLE, "cell-2").error
    assert kernel.value("df.values.tolist()") == "[[12.6, 'a']]"


@pytest.mark.parametrize(("flag", "cell"), [("", "raw['mass'] = 1.0"), ("--max-input 30kB", "DOUBLE")])
def test_an_original_that_is_changed_or_has_no_room_is_not_started_from(kernel, model, flag, cell):
    kernel.ok("import pandas as pd\nraw = df = pd.DataFrame({'mass': [6300.0] * 2000})\nother = df.copy()")
    model.says("df['mass'] /= 1000", "other['mass'] *= 2")
    kernel.ok(step := TO_KG.replace("-o", f"{flag} -o"), "a")
    kernel.ok(cell.replace("DOUBLE", DOUBLE.replace("-o df", f"{flag} -o other")), "b")
    assert "its original is no longer kept" in kernel.execute(step, "a").error


def test_two_cells_with_the_same_words_are_two_steps_unless_one_may_have_been_moved(kernel, model):
    model.says("df['mass'] *= 2")
    cells = {"load": LOAD, "a": DOUBLE, "b": DOUBLE}
    assert [kernel.in_lab(cells, id).reply["status"] for id in cells] == ["ok"] * 3
    assert mass(kernel) == 25200
    kernel.in_lab({"load": LOAD, "a": DOUBLE, "pasted": DOUBLE}, "pasted")
    assert mass(kernel) == 25200
    for id in ("new", None):
        assert ("whether that is this one" in kernel.execute(DOUBLE, id).error, mass(kernel)) == (True, 25200)
    kernel.ok("df['mass'] += 1")
    assert kernel.ok(DOUBLE).run.warnings[0].kind == "applied-twice"

    kernel.attended = False
    done = run_all(kernel, [LOAD, DOUBLE, DOUBLE], False)[2]
    assert ([warning.kind for warning in done.run.warnings], mass(kernel)) == (["unchecked"], 25200)


@ids
def test_an_old_inserted_copy_never_overwrites_a_repaired_result(kernel, model, ids):
    cell = "%%agent --no-audit --insert\nAdd up `rows` as `total`.\n---\nassert total == 3"
    model.says("total = sum(rows)")
    (old,) = run_all(kernel, ["rows = [1, 2]", cell], ids)[1].inserted
    kernel.ok(old.replace("(rows)", "(rows) * 2"))
    assert kernel.value("total") == "6"
    kernel.restart()
    model.says("total = sum(row for row in rows if row > 0)")
    done = run_all(kernel, ["rows = [1, 2, -999]", cell], ids)
    assert "This cell was not run" in kernel.execute(old).error
    assert kernel.value("total") == "3"
    assert done[1].inserted[0].endswith("if row > 0)")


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
