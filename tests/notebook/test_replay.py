"""Stored code replays for the request that it was written for, and for no other."""

from pathlib import Path

import pytest
from nbclient.exceptions import CellExecutionError

from tests.kernels import Kernel
from tests.notebooks import LOAD, agentnb, edit, files_in, run_all, write

pytestmark = pytest.mark.shared_kernel

SALES = (
    "import pandas as pd\nsales = pd.DataFrame({'month': [1, 1, 2], 'net': [10, 20, 40], 'tax': [1, 2, 4]})"
)
BY_MONTH = "sales.groupby('month').{}.sum().to_dict()"


@pytest.fixture(autouse=True)
def _no_audit(monkeypatch, own_folder_and_settings):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")


def test_a_cell_that_asks_for_something_else_is_not_replayed_and_offline_says_what_differs(kernel, model):
    Path("a.csv").write_text("1")
    Path("b.csv").write_text("2")
    kernel.ok("train, test, year = [1], [100], 2023")
    cell = "%%agent -i train --file a.csv\nThe  first 'a  b' of `year`, as `n`.\n---\nassert n"
    model.says("n = train[0] + 2023")
    kernel.ok(cell, "a")
    for old, new, what in [
        ("-i train", "-i test", "`-i test` is new; `-i train` is gone"),
        ("a.csv", "a.csv --file b.csv", "`--file b.csv` is new"),
        ("-i train", "-i train -o m", "`-o m` is new"),
        ("'a  b'", "'a b'", "the spacing inside quotes has changed"),
        ("first", "last", "the task's words have changed"),
    ]:
        assert what in kernel.execute(cell.replace(old, new).replace("agent", "agent --offline"), "a").error
    same = cell.replace("-i train --file a.csv", "--file a.csv --offline -i train").replace(
        "The  f", "The\nf"
    )
    kernel.ok("train = [2]")
    kernel.ok(same, "a")
    assert (kernel.value("n"), len(model.requests)) == ("2025", 1)

    kernel.ok("year = 2024")
    assert "`year` has another value" in kernel.execute(same, "a").error
    model.says("n = train[0] + year")
    assert "`year` has another value" in kernel.ok(cell, "a").run.notes[0]
    assert all(text in model.prompt() for text in ("train[0] + 2023", "`year` has another value"))
    kernel.ok("year = 2030")
    kernel.ok(same, "a")
    assert kernel.value("n") == "2032"


def test_changed_guidelines_replay_with_a_note(kernel, model):
    model.says("1 + 1")
    kernel.ok("%%agent\nOne and one?", "a")
    for _ in range(2):
        run = kernel.ok("%%agent --guidelines Brief\nOne and one?", "a").run
        assert (run.sent, "other `guidelines`" in run.notes[0]) == ([], True)


def test_a_follow_up_is_asked_again_when_any_cell_that_it_leans_on_has_changed(kernel, model):
    kernel.ok(SALES)
    cells = {"a": "%%agent\nTotal net in `sales`", "b": "%%agent\nnow by month", "c": "%%agent\nthe top one"}

    def run_all_with(column):
        model.says(f"sales.{column}.sum()", BY_MONTH.format(column), f"int(sales.{column}.max())")
        return [kernel.in_lab(cells, id).run.answer.summary for id in cells], len(model.requests)

    assert run_all_with("net") == (["70", "{1: 30, 2: 40}", "40"], 3)
    assert run_all_with("net")[1] == 0
    cells["a"] = cells["a"].replace("net", "tax")
    assert run_all_with("tax") == (["7", "{1: 3, 2: 4}", "4"], 3)

    model.says()
    kernel.restart()
    kernel.ok(SALES)
    assert kernel.in_lab(cells, "c").run.answer.summary == "4"  # the cells above count by their stored code
    cells = {"a": cells["a"], "new": "%%agent\nAnd the months?", **cells}
    model.says("sales.month.nunique()", "0")
    assert [bool(kernel.in_lab(cells, id).run.sent) for id in ("a", "new", "b")] == [False, True, True]
    assert "The last task: And the months?" in model.prompt()


def test_with_ids_alone_a_second_run_all_calls_no_model(kernel, model):
    kernel.ok(SALES)
    model.says("sales.net.sum()", BY_MONTH.format("net"))
    for id, task in [("a", "Total net"), ("b", "now by month")] * 2:
        kernel.ok(f"%%agent\n{task}", id)
    assert len(model.requests) == 2


def test_a_retry_is_asked_again_when_the_one_before_it_has_changed(kernel, model):
    cells = {
        "a": "%%agent\nA number as `x`.\n---\nassert x",
        "b": "%agent retry odd",
        "c": "%agent retry negative",
    }
    model.says("x = 10", "x = 3", "x = -3", "x = 4", "x = -4")
    for hint in ("odd", "odd", "even"):
        cells["b"] = f"%agent retry {hint}"
        for id in cells:
            kernel.in_lab(cells, id)
    assert (kernel.value("x"), len(model.requests)) == ("-4", 5)


def test_a_retry_refines_the_failed_cell_above_it_whichever_ran_last(kernel, model):
    cells = {
        "a": "%%agent -n 1\nA number as `x`.\n---\nassert x > 0",
        "retry": "%agent retry positive",
        "b": "%%agent\nA word as `w`.\n---\nassert w",
    }
    model.says("x = -1", "w = 'a'", "x = 1")
    assert [kernel.in_lab(cells, id).run.status for id in ("a", "b")] == ["failed", "passed"]
    assert kernel.in_lab(cells, "retry").run.task == "A number as `x`."
    assert kernel.value("x, w") == "(1, 'a')"


@pytest.mark.parametrize("is_a_duplicate", [False, True])
def test_another_notebook_with_other_columns_gets_its_own_code(model, tmp_path, monkeypatch, is_a_duplicate):
    def total(name, table, id):
        monkeypatch.setenv("JPY_SESSION_NAME", f"{name}.ipynb")
        kernel = Kernel(tmp_path)
        try:
            kernel.ok(f"{LOAD}\nimport pandas as pd\ndf = pd.DataFrame({table})")
            return kernel.ok("%%agent\nThe total of `df`, in dollars?", id).run.answer.summary
        finally:
            kernel.close()

    model.says("float(df.amount.sum() / 100)", "float(df.amount.sum())")
    assert total("one", {"amount": [3000], "cents": [True]}, "a") == "30"
    assert total("two", {"amount": [30.5], "shop": ["x"]}, "a" if is_a_duplicate else "b") == "30.5"
    assert total("one", {"amount": [5000], "cents": [True], "new": [1]}, "a") == "50"
    assert len(model.requests) == 2


def test_a_cell_never_takes_over_the_entry_of_another_with_its_words(kernel, model):
    cell = "%%agent\nThe `mass` in kg, as `kg`.\n---\nassert kg > 0"
    model.says("kg = mass / 1000", "kg = mass")
    for flag in (" --no-replay", "", ""):
        for id, mass, flags in [("a", 30500, ""), ("b", 30.5, flag)]:
            kernel.ok(f"mass = {mass}")
            kernel.ok(cell.replace("agent", f"agent{flags}"), id)
            assert kernel.value("kg") == "30.5"
    assert len(model.requests) == 2


def test_a_later_table_that_is_a_word_of_the_task_and_apply_ask_nothing_again(kernel, model):
    cells = {"a": "%%agent\nHalve the net of `sales`.", "b": "%%agent\nThe top net?"}
    model.says("sales['net'] /= 2", "sales.net.max()")
    for flags, later in [("", "net = sales.net"), (" --no-tests -o sales", "del net"), ("", "0")]:
        kernel.ok(SALES)
        cells["a"] = cells["a"].replace("agent", f"agent{flags}")
        answers = [kernel.in_lab(cells, id).run.answer for id in cells]
        kernel.ok(later)
    assert (answers[1].summary, len(model.requests)) == ("20", 2)


def test_a_follow_up_that_is_run_alone_follows_the_stored_retry_above_it(kernel, model):
    cells = {
        "load": SALES,
        "a": "%%agent\nTotal net",
        "r": "%agent retry I meant tax",
        "b": "%%agent\nby month",
    }
    model.says("sales.net.sum()", "sales.tax.sum()", BY_MONTH.format("tax"))
    for id in cells:
        kernel.in_lab(cells, id)
    kernel.restart()
    kernel.ok(SALES)
    assert kernel.in_lab(cells, "b").run.sent == []


def test_a_reworded_cell_reads_the_name_that_the_user_has_since_set(kernel, model):
    model.says("clean = [1, 2, 400]", "max(clean)")
    kernel.ok("%%agent --no-tests\nMake `clean`.", "a")
    kernel.ok("clean = clean[:2]")
    assert kernel.ok("%%agent\nThe largest of `clean`?", "a").run.answer.summary == "2"


class TestUnattended:
    CELL = "%%agent\nTotal net revenue of `d` as `t`.\n---\nassert t > 0"

    @pytest.fixture
    def path(self, model):
        Path("in.csv").write_text("net\n1\n2\n")
        path = write("n.ipynb", LOAD, "import pandas as pd\nd = pd.read_csv('in.csv')", self.CELL, "print(t)")
        model.says("t = d['net'].sum()")
        run_all(path)
        model.says("t = d['gross'].sum()")
        return path

    def test_a_new_column_replays(self, path, model):
        Path("in.csv").write_text("net,note\n5,a\n")
        assert (run_all(path).cells[-1].outputs[0].text, model.requests) == ("5\n", [])

    @pytest.mark.parametrize("file", ["in.csv", "next.csv"])
    def test_stored_code_that_fails_stops_the_notebook_until_it_is_repaired(self, path, model, file):
        Path(file).write_text("gross\n10\n")
        edit(path, "in.csv", file)
        before = files_in(".agentnb")
        with pytest.raises(CellExecutionError, match=r"stored code fails.* `agentnb verify --repair`"):
            run_all(path)
        assert (model.requests, files_in(".agentnb")) == ([], before)
        assert "Repaired" in agentnb("verify", path, "--repair").output
        assert [agentnb(command, path).exit_code for command in ("verify", "export")] == [0, 0]
        assert "d['gross']" in Path("n.exported.ipynb").read_text()
        assert (run_all(path).cells[-1].outputs[0].text, len(model.requests)) == ("10\n", 1)

    def test_a_changed_input_that_the_code_does_not_read_is_no_way_round_that(self, path, model):
        edit(path, "of `d`", "of `d`, less `fee`,")
        edit(path, "import pandas", "fee = 0\nimport pandas")
        model.says("t = d['net'].sum()")
        run_all(path)
        Path("in.csv").write_text("gross\n10\n")
        edit(path, "fee = 0", "fee = 1")
        with pytest.raises(CellExecutionError, match="agentnb verify --repair"):
            run_all(path)

    def test_another_notebook_is_told_apart_by_all_the_cells_that_made_its_table(self, model):
        def run(name, table):
            load = f"import pandas as pd\nd = pd.DataFrame({table})"
            run_all(write(f"{name}.ipynb", LOAD, load, "d = d.dropna()", self.CELL))

        model.says("t = d.net.sum() / 100")
        run("one", {"net": [3000], "cents": [True]})
        with pytest.raises(CellExecutionError, match="a table with other columns"):
            run("two", {"net": [30.5], "shop": ["x"]})

    def test_the_setting_allows_a_repair(self, path, model):
        Path("in.csv").write_text("gross\n10\n")
        edit(path, "%%agent", "%%agent --repair")
        assert run_all(path).cells[-1].outputs[0].text == "10\n"

    def test_a_second_cell_with_the_same_words_and_other_tests_has_no_stored_code(self, model):
        cells = (f"%%agent -o x\nA number as `x`.\n---\nassert x == {n}" for n in (1, 2))
        model.says("x = 1", "x = 2")
        path = write("n.ipynb", LOAD, *cells, "print(x)")
        assert [run_all(path).cells[-1].outputs[0].text for _ in range(2)] == ["2\n", "2\n"]
        assert len(model.requests) == 2
