import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from agentnb import produce, solve
from agentnb.cell.task import Task
from agentnb.cli import notebook_file
from agentnb.context.documents import store_of
from agentnb.context.sharing import sharing_policy
from agentnb.render import html, text
from agentnb.steps.query import Query
from agentnb.steps.store import Store
from tests.notebooks import agentnb, entry, files_in, read, run_all
from tests.scripted import Reply

STORE = Path(".agentnb")
FORMATS = Path(__file__).parents[1] / "formats"
TASK, TESTS, CODE = "Add up `numbers` as `total`.", "assert total == 6", "total = sum(numbers)"
ENTRY = entry(TASK, CODE, TESTS, ["numbers"], ["total"])
WANTED = Query(TASK, "code", ["total"], TESTS)


def add_up(tests=TESTS, task=TASK, numbers=(1, 2, 3), **settings):
    return solve(task, tests, {"numbers": list(numbers)}, audit=False, **settings)


def failed_a_check_on_replay(run):
    """Not for any other reason, such as stored code that crashed."""
    attempts = [(attempt.origin, attempt.error, bool(attempt.failures)) for attempt in run.attempts]
    return (run.status, attempts) == ("failed", [("replay", "", True)])


def find(store, query=WANTED):
    return query.best(store.known_to(query))


def only_file():
    [path] = STORE.glob("*.json")
    return path


def rewrite(**changes):
    only_file().write_text(json.dumps(json.loads(only_file().read_text()) | changes))


def store_warnings(run):
    return [warning.message for warning in run.warnings if warning.kind == "store"]


@pytest.fixture
def passed(model):
    model.says(CODE)
    assert add_up().status == "passed"
    model.says()
    return model


class TestReplay:
    def test_a_pass_is_replayed_on_todays_data_with_no_key_and_no_model_call(self, passed):
        before = only_file().stat().st_mtime_ns
        run = add_up(numbers=[2.5, 3.5])
        assert (run.status, repr(run.outputs), passed.requests) == ("passed", "{'total': 6.0}", [])
        assert "replayed, no model call" in text.run_text(run)
        assert only_file().stat().st_mtime_ns == before

    def test_drifted_data_is_repaired_from_the_stored_code_and_its_failure(self, model):
        def total(column):
            return solve("Total the sales.", TESTS, {"df": pd.DataFrame({column: [2, 4]})}, audit=False)

        model.says("total = int(df['price'].sum())")
        total("price")
        model.says("total = int(df['cost'].sum())")
        run = total("cost")
        assert [(a.origin, a.passed) for a in run.attempts] == [("replay", False), ("model", True)]
        assert "df['price']" in model.prompt()
        assert "KeyError" in model.prompt()
        assert "Changes from" in html.run_html(run)
        assert "df['cost']" in only_file().read_text()

    def test_tightened_tests_start_from_the_stored_code_and_replace_its_entry(self, passed):
        passed.says("total = float(sum(numbers))")
        run = add_up(f"{TESTS}\nassert isinstance(total, float)", max_iters=1)
        assert (run.status, run.attempts[0].code) == ("passed", CODE)
        assert "float(sum" in only_file().read_text()

    def test_hidden_tests_apply_to_a_replay_and_are_not_stored(self, passed):
        assert failed_a_check_on_replay(add_up(hidden="assert total > 77077", offline=True))
        assert add_up(hidden="assert total < 77077").status == "passed"
        assert "77077" not in only_file().read_text()

    def test_a_failed_run_keeps_the_last_passing_code(self, passed):
        before = files_in(STORE)
        passed.says("total = 0")
        assert add_up(numbers=[9], max_iters=1).status == "failed"
        assert files_in(STORE) == before

    def test_a_run_that_never_passed_stores_nothing(self, model):
        model.says("total = 0")
        assert add_up(max_iters=1).status == "failed"
        assert not STORE.exists()

    @pytest.mark.parametrize("change", [{"task": "Sum `numbers` as `total`."}, {"replay": False}])
    def test_a_changed_task_or_no_replay_asks_afresh_and_is_replayed_next(self, passed, change):
        passed.says("total = sum(n for n in numbers)")
        assert [attempt.origin for attempt in add_up(**change).attempts] == ["model"]
        assert CODE not in passed.heard
        assert "for n in" in add_up(task=change.get("task", TASK), offline=True).code

    def test_calls_that_differ_only_in_their_inputs_are_told_apart(self, model):
        def top(name, **settings):
            return solve(
                "The largest, as `top`.", "assert top > 0", {name: [len(name)]}, audit=False, **settings
            )

        model.says("top = max(train)", "top = max(test)")
        assert [top("train").value, top("test").value, top("train", offline=True).value] == [5, 4, 5]
        assert "`other` was not among its inputs" in top("other", offline=True).reason

    def test_rewrapping_a_task_does_not_change_it(self, passed):
        assert add_up(task=TASK.replace(" as", "\n  as"), offline=True).status == "passed"

    def test_the_models_tests_are_stored_and_judge_the_replay(self, model):
        model.says(TESTS, CODE)
        add_up("")
        model.says()
        run = add_up("")
        assert (run.status, run.tests_by, run.tests, model.requests) == ("passed", "model", TESTS, [])
        assert failed_a_check_on_replay(add_up("", numbers=[9], offline=True))

    def test_stored_tests_never_stand_in_for_the_users(self, passed):
        rewrite(code=["total = 0"], tests=["assert total == 0"], tests_by="model", status="passed")
        assert failed_a_check_on_replay(add_up(offline=True))

    def test_stored_code_runs_in_the_sandbox_only(self, passed, tmp_path):
        rewrite(code=[f"open({str(tmp_path / 'marker')!r}, 'w').close()", CODE])
        run = add_up(offline=True)
        assert "marker" in run.code
        assert "FileNotFoundError" in run.attempts[0].error  # it ran, where this folder is not
        assert not (tmp_path / "marker").exists()

    @pytest.mark.parametrize(
        ("tests", "code"), [("assert other == 3", "other = len(numbers)"), ("assert total == 3", "total = 3")]
    )
    def test_two_cells_with_the_same_task_each_keep_their_code(self, passed, tests, code):
        passed.says(code)
        add_up(tests)
        assert [add_up(offline=True).code, add_up(tests, offline=True).code] == [CODE, code]

    def test_a_document_is_replayed_and_checked_again(self, endpoint):
        endpoint.says(Reply("Hello"))
        produce("Greet.", lambda answer: None)
        assert produce("Greet.", lambda answer: None, offline=True).value == "Hello"
        assert failed_a_check_on_replay(produce("Greet.", lambda answer: "too short", offline=True))

    def test_no_input_result_or_key_is_stored(self, model, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
        model.says(f"{CODE}  # sk-made-up-for-this-test", f"{CODE}\nprint(total)")
        assert "store" in [warning.kind for warning in add_up("assert total > 0").warnings]
        assert not STORE.exists()
        assert add_up("assert total > 0", numbers=[41041, 1]).outputs == {"total": 41042}
        assert not any(secret in only_file().read_text() for secret in ("41041", "41042", "sk-made"))

    @pytest.mark.parametrize(("content", "why"), [("<<<<<<< HEAD", "damaged"), ('{"format": 99}', "newer")])
    def test_an_unreadable_entry_gives_a_warning_and_a_normal_run(self, passed, content, why):
        only_file().write_text(content)
        passed.says(CODE)
        run = add_up()
        [warning] = store_warnings(run)
        assert (run.status, why in warning, only_file().read_text()) == ("passed", True, content)

    def test_a_store_that_cannot_be_made_gives_a_warning_and_a_normal_run(self, model):
        STORE.write_text("a file is in the way")
        model.says(CODE)
        run = add_up()
        assert run.status == "passed"
        assert "could not be saved" in store_warnings(run)[0]


@contextmanager
def bound_by_permissions():
    """Root ignores permission bits, so it acts as nobody for a moment."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


class TestFiles:
    @pytest.fixture(autouse=True)
    def _store_with_an_entry(self):
        self.warnings = []
        self.store = Store(STORE, self.warnings.append)
        self.store.save(ENTRY)

    @pytest.mark.parametrize(
        "content", [b"", b"[]", b"null", b"\xff\xfe\x00", b'{"format": "1"}', b'{"format": 1}', b"[" * 10**5],
        ids=range(7),
    )  # fmt: skip
    def test_a_damaged_file_is_neither_used_nor_overwritten(self, content):
        only_file().write_bytes(content)
        self.store.save(ENTRY)
        assert (find(self.store), only_file().read_bytes()) == (None, content)
        assert "damaged" in self.warnings[0].message

    @pytest.mark.parametrize("change", [{"code": CODE}, {"outputs": [1]}, {"tests_by": []}, {"kind": "x"}])
    def test_an_impossible_field_is_damage(self, change):
        rewrite(**change)
        assert find(self.store) is None
        assert "damaged" in self.warnings[0].message

    def test_an_entry_survives_a_windows_editor(self):
        only_file().write_text(only_file().read_text(), "utf-8-sig", newline="\r\n")
        assert find(self.store) == ENTRY

    def test_a_read_only_folder_is_replayed_from_and_warns_on_saving(self, tmp_path):
        tmp_path.chmod(0o755)
        only_file().chmod(0o444)
        STORE.chmod(0o555)
        with bound_by_permissions():
            self.store.save(entry(TASK, "total = 6", TESTS, ["numbers"], ["total"]))
            found = find(self.store)
        STORE.chmod(0o755)
        [warning] = self.warnings
        assert found == ENTRY
        assert "Permission denied" in warning.message

    @pytest.mark.parametrize(
        "task", ["../../etc/passwd", "合計を出す", "x" * 5000, "a*[b]?\0 \ud800"], ids=range(4)
    )
    def test_any_task_makes_a_short_name_inside_the_store(self, task):
        self.store.save(entry(task, CODE))
        assert find(self.store, Query(task, "code", [])).task == task
        assert [len(path.name) < 70 for path in STORE.iterdir()] == [True, True]

    def test_many_writers_at_once_lose_nothing_and_show_no_half_entry(self):
        def work(writer):
            store = Store(STORE, self.warnings.append)
            store.save(entry(f"Task {writer}", CODE))
            for turn in range(10):
                store.save(entry(TASK, f"# {writer} {turn}\n" * 2000, TESTS, ["numbers"], ["total"]))
                assert len(set(find(store).code.splitlines())) == 1

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
        assert (self.warnings, len(list(STORE.iterdir()))) == ([], 7)


class TestFormatOne:
    """These samples were written by the first release. They must never be regenerated."""

    def test_its_store_entry_replays(self, model):
        shutil.copytree(FORMATS / "store-1", STORE)
        run = add_up(offline=True)
        assert (run.status, run.code, store_warnings(run)) == ("passed", CODE, [])

    def test_its_saved_run_opens_and_draws(self):
        notebook = notebook_file.read(FORMATS / "run-1.ipynb")
        [run] = notebook_file.runs_in(notebook.node.cells[-1])
        assert (run.task, run.status, run.code) == (TASK, "passed", CODE)
        assert [attempt.passed for attempt in run.attempts] == [False, True]
        assert "Passed 1 check" in html.run_html(run)


def test_a_stored_plan_of_format_1_replays_and_its_saved_run_draws(model):
    """The sample must never be regenerated."""
    shutil.copytree(FORMATS / "plan-1" / "store", STORE)
    notebook = notebook_file.read(Path(shutil.copy(FORMATS / "plan-1" / "book.ipynb", ".")))
    [run] = notebook_file.runs_in(notebook.node.cells[-1])
    assert "3 of 3 steps passed" in html.run_html(run)
    notebook.node.cells[-1].outputs = []
    notebook_file.write(notebook.path, notebook_file.text_of(notebook.node))
    result = agentnb("verify", "book.ipynb")
    assert (result.exit_code, result.stdout.count("PASSED"), model.requests) == (0, 4, []), result.output


class TestUnsigned:
    """Release b16b2c8 wrote this notebook and its store. They must never be regenerated."""

    @pytest.fixture
    def cells(self, monkeypatch, own_folder_and_settings):
        monkeypatch.setenv("AGENTNB_AUDIT", "off")
        shutil.copytree(FORMATS / "unsigned-1" / "store", STORE)
        shutil.copy(FORMATS / "unsigned-1" / "book.ipynb", "book.ipynb")
        return {cell.id: cell.source for cell in read("book.ipynb").cells}

    def test_it_replays_in_jupyterlab_and_then_under_nbconvert(self, cells, kernel, model):
        assert [kernel.in_lab(cells, id).error for id in cells] == [""] * len(cells)
        run_all("book.ipynb")
        assert model.requests == []

    def test_it_replays_under_nbconvert_and_verifies_with_no_store(self, cells, model):
        shutil.copy("book.ipynb", "again.ipynb")
        run_all("again.ipynb")
        shutil.rmtree(STORE)
        result = agentnb("verify", "book.ipynb")
        assert (result.exit_code, model.requests) == (0, []), result.output

    def test_a_documents_folder_still_follows_its_secret_columns(self):
        con = sqlite3.connect(":memory:")
        con.executescript("create table u(name, password); insert into u values ('ann', 'hunter22')")
        assert "hunter22" not in sharing_policy("sample").describe(con)
        folders = {store_of(Task("Sum up.", inputs={"con": con}), "s", sharing_policy("sample"))}
        con.execute("update u set password = 'hunter23'")
        folders.add(store_of(Task("Sum up.", inputs={"con": con}), "s", sharing_policy("sample")))
        assert len(folders) == 2

    def test_it_exports(self, cells, model):
        result = agentnb("export", "book.ipynb")
        assert result.exit_code == 0, result.output
        run_all("book.exported.ipynb")  # whose last cell checks the results

    def test_what_it_recorded_is_compared_and_a_replay_records_the_rest(self, cells, kernel, model):
        def asks(id, old="", new="", reply="0"):
            model.says(reply)
            return bool(kernel.in_lab(cells | {id: cells[id].replace(old, new)}, id).run.sent)

        Path("more.csv").write_text("1")
        kernel.ok(f"{cells['cell-2']}\nother = 1")
        assert asks("cell-3", "agent", "agent -i other")
        assert not asks("cell-9")
        assert asks("cell-9", "agent", "agent --file more.csv")
        assert [asks("cell-9"), asks("cell-10")] == [False, False]
        cells["cell-9"] = cells["cell-9"].replace("agent", "agent -i other")
        assert [asks("cell-9"), asks("cell-10")] == [True, True]
        cells["cell-9"] = "%%agent\nThe mean mass, as total."
        assert asks("cell-9")
        assert asks("cell-10")
        model.says("1")
        assert kernel.ok(cells["cell-4"], "in-another-notebook").run.answer.summary == "1"
