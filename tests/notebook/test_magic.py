"""The magics, in real kernels."""

import subprocess
import sys
import threading

import pytest

from agentnb.record import MIME_TYPE
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

SETUP = "import pandas as pd\ndf = pd.DataFrame({'v': [1, 2, None]})\nsecret = 'zebra'"
CELL = "%%agent --no-audit --no-replay\nDrop nulls from df as `clean`.\n---\nassert len(clean) == 2"
RIGHT = "helper = 1\nclean = df.dropna()"
INSERTED = (
    "def _agent_step():\n    helper = 1\n    clean = df.dropna()\n    return clean\n\n\n"
    "clean = _agent_step()\ndel _agent_step"
)


def flagged(flags, cell=CELL):
    return cell.replace("%%agent", f"%%agent {flags}")


@pytest.fixture
def kernel(kernel):
    kernel.ok(SETUP)
    return kernel


def test_a_pass_binds_the_result_alone_and_leaves_a_static_output(kernel, model):
    model.says("clean = df", RIGHT)
    executed = kernel.ok(CELL)
    assert "application/vnd.jupyter.widget-view+json" in executed.contents("display_data")[0]["data"]
    assert set(executed.bundle) == {"text/plain", "text/html", MIME_TYPE}
    assert "Passed 1 check" in executed.bundle["text/html"]
    assert kernel.value("len(clean), len(df), 'helper' in dir()") == "(2, 3, False)"
    assert (executed.run.input_names, executed.inserted) == (["df"], [])
    assert "zebra" not in model.heard

    model.says("assert len(clean) == 2\nn = len(clean)")
    assert kernel.ok("%%agent\nCount `clean` as `n`.\nassert n == len(clean)").run.input_names == ["clean"]
    assert kernel.value("n") == "2"


def test_a_failure_stops_run_all_with_a_short_error_and_can_be_retried(kernel, model):
    model.says("clean = df")
    failed = kernel.execute(flagged("-n 1"))
    assert (failed.reply["ename"], len(failed.reply["traceback"])) == ("RunFailed", 1)
    assert kernel.ok(flagged("-n 1 --no-raise")).run.status == "failed"
    assert kernel.value("'clean' in dir()") == "False"

    model.says(RIGHT)
    assert kernel.ok("%agent retry use {dropna}, it's $easy").run.status == "passed"
    assert "use {dropna}, it's $easy" in model.prompt(0)
    assert "assert 3 == 2" in model.prompt(0)

    model.says("clean = df.dropna().astype(int)")
    assert kernel.ok("%agent retry as whole numbers").run.code == "clean = df.dropna().astype(int)"
    assert RIGHT in model.prompt(0)
    assert kernel.value("str(clean.v.dtype)") == "'int64'"


@pytest.mark.parametrize("id", ["cell-1", None])
def test_a_rerun_never_passes_on_the_old_result(id, kernel, model):
    model.says(RIGHT)
    kernel.ok(CELL, id)
    kernel.ok(RIGHT)
    model.says("unrelated = 1")
    for edited in (
        CELL,
        CELL.replace("Drop", "Remove"),
        CELL.replace("Drop", "Remove") + "\nassert clean.v.all()",
    ):
        run = kernel.execute(flagged("-n 1", edited), id).run
        assert (run.input_names, run.attempts[0].failures) == (["df"], ["The code did not define `clean`."])


def test_a_failed_runs_inserted_code_does_not_become_an_input(kernel, model):
    model.says("clean = df.copy()")
    kernel.execute(flagged("-n 1"))
    kernel.ok(kernel.ok("%agent insert").inserted[0])
    model.says(RIGHT)
    assert kernel.ok(CELL).run.input_names == ["df"]


def test_a_variable_that_the_code_missed_is_named_with_the_flag_that_sends_it(kernel, model):
    kernel.ok("factor = 7")
    cell = "Set `twice` to double the factor.\n---\nassert twice == 14"
    model.says("twice = 2 * nobodys", "twice = 2 * factor")
    stopped = kernel.execute(f"%%agent --context named\n{cell}")
    assert (stopped.error.endswith("your `factor`. Add `-i factor`."), len(stopped.run.attempts)) == (True, 2)
    assert kernel.ok(f"%%agent --no-audit -i factor\n{cell}").run.status == "passed"


def test_a_users_variable_changes_only_under_o(kernel, model):
    cell = "%%agent --no-audit\nDrop nulls from `df`.\n---\nexpect(df).no_nulls()"
    model.says("df.dropna(inplace=True)")
    assert "to change `df`, add `-o df`" in kernel.execute(cell).error
    assert not model.requests
    run = kernel.ok(flagged("-o df", f"{cell}\nassert len(df) == len(before.df) - 1")).run
    assert (run.input_names, run.output_names) == (["df"], ["df"])
    assert kernel.value("len(df)") == "2"

    model.says("df = df[df.v.notna()]")
    assert kernel.ok("%agent retry with a mask").run.status == "passed"
    assert "not valid Python" in kernel.execute("%%agent\nMake `z`.\nassert z = 3").error
    assert "no run to work from" in kernel.execute("%agent retry").error


def test_insert_makes_no_twin_and_can_take_any_attempt(kernel, model):
    model.says("clean = df", RIGHT)
    assert kernel.ok(flagged("--insert")).inserted_code == [INSERTED]
    assert kernel.ok("%agent insert 1").inserted_code == ["clean = df"]
    assert "Give 1 to 2" in kernel.execute("%agent insert 3").error
    assert kernel.ok(flagged("--insert")).inserted_code == []
    assert kernel.ok("%agent insert").inserted_code == [INSERTED]
    kernel.ok(CELL)
    assert kernel.ok("%agent insert").inserted_code == []
    model.says("clean = df.dropna(how='all')")
    assert kernel.ok(flagged("--insert")).inserted_code == ["clean = df.dropna(how='all')"]


def test_the_task_is_literal_and_notebook_functions_classes_and_modules_work(kernel, model):
    kernel.ok("import statistics as st\nrate = 2\nclass Box:\n    def get(self): return rate\nbox = Box()")
    task = "Use `box` for `f`: {secret} $secret 10% 'a' \"b\"\n>>> f()\n2"
    model.says("def f(): return st.mean([box.get()])")
    executed = kernel.ok(f"%%agent\n{task}\n---\nassert f() == st.mean([2])")
    assert task in model.prompt()
    assert executed.run.code.startswith("import statistics as st\n")
    assert "f: a stand-in for function f()" in executed.bundle["text/plain"]
    assert "`box` took along `rate`." in executed.run.notes
    assert kernel.value("f()") == "2"


def test_drafted_tests_are_offered_as_a_cell_and_no_tests_is_unchecked(kernel, model):
    model.says("assert len(clean) < len(df)")
    offered = kernel.ok("%%agent -n 2 --draft-tests\nDrop nulls from df as `clean`.").inserted
    assert offered == ["%%agent -n 2\nDrop nulls from df as `clean`.\n---\nassert len(clean) < len(df)"]
    model.says("df.nothing", "df.v.mean()")
    executed = kernel.ok("%%agent --no-tests\nShow the mean of df")
    assert executed.run.answer.summary == "1.5"
    assert "Ran, unchecked" in executed.bundle["text/html"]
    assert "Passed" not in executed.bundle["text/html"]


@pytest.mark.parametrize("busy", ["model", "code"])
def test_an_interrupt_keeps_the_attempts_and_the_next_cell_works(busy, kernel, model):
    hold = threading.Event()
    stuck = {
        "model": Reply("```python\nunder_way = 1" + " " * 40, hold=hold),
        "code": "print('under' + '_way')\nwhile True: pass",
    }
    model.says("clean = df", stuck[busy])
    request = kernel.send(flagged("--timeout 600 --no-raise"))
    next(message for message in kernel.messages(request) if "under_way" in str(message["content"]))
    kernel.manager.interrupt_kernel()
    executed = kernel.finish(request)
    hold.set()
    assert (executed.run.status, len(executed.run.attempts), executed.reply["status"]) == (
        "interrupted",
        1 + (busy == "code"),
        "error",
    )
    if busy == "code":
        stopped = executed.run.attempts[1]
        assert (stopped.code, stopped.output, stopped.passed) == (stuck["code"], "under_way\n", False)
        assert "while True" in kernel.ok("%agent insert 2").inserted[0]
    model.says(RIGHT)
    assert kernel.ok(CELL).run.status == "passed"


@pytest.mark.parametrize("strict", [False, True])
def test_an_interrupt_during_the_audit_keeps_the_pass_unless_strict(strict, kernel, model):
    # The audit's rerun on fewer rows never ends.
    model.says(f"while len(df) < 3:\n    pass\n{RIGHT}")
    request = kernel.send(CELL.replace("--no-audit", "--no-raise --strict" if strict else ""))
    next(message for message in kernel.messages(request) if "Auditing" in str(message["content"]))
    kernel.manager.interrupt_kernel()
    executed = kernel.finish(request)
    assert executed.reply["status"] == "error"  # so that Run All stops
    assert (executed.run.status, bool(executed.run.previews), kernel.value("'clean' in globals()")) == (
        ("interrupted", False, "False") if strict else ("passed", True, "True")
    )
    assert "The audit was cut short" in executed.bundle["text/plain"]


@pytest.mark.parametrize("task", ["Which words are there?", "Make `words`.\n---\nassert len(words) == 1"])
def test_code_that_ends_by_naming_its_result_shows_it_once(kernel, model, task):
    model.says("words = pd.DataFrame({'word': ['ab' * 3]})\nwords")
    executed = kernel.ok(f"%%agent\n{task}")
    assert executed.bundle["text/html"].partition('<details class="agentnb-workings')[0].count("ababab") == 1


def test_half_an_emoji_is_shown_escaped_and_bound_as_it_is(kernel, model):
    kernel.ok(r"half = pd.Series(['cut \ud83d'], dtype=object)")
    kernel.ok("posts = half.to_frame().set_axis(pd.Index(half, dtype=object), axis=1)")
    model.says("print(posts)\nraise ValueError(posts.iloc[0, 0])", "kept = posts.copy()")
    executed = kernel.ok("%%agent\nCopy `posts` as `kept`.\n---\nexpect(kept).unique().equals(posts)")
    assert r"cut \ud83d" in executed.bundle["text/html"]
    assert kernel.value("kept.equals(posts)") == "True"
    model.says("posts.iloc[0, 0]")
    assert kernel.ok("%%agent\nWhat is the first of `posts`?").run.answer.summary == r"cut \ud83d"


def test_an_endpoint_that_dies_keeps_the_attempts_and_shows_no_traceback(kernel, model):
    model.says("clean = df", Reply("```python\nclean", finish=None))
    executed = kernel.execute(flagged("--no-raise"))
    assert (executed.reply["ename"], len(executed.reply["traceback"])) == ("AgentError", 1)
    assert (executed.run.stop, len(executed.run.attempts)) == ("error", 1)


def test_help_config_status_and_stop(kernel, model):
    page = kernel.ok("%%agent?").reply["payload"][0]["data"]["text/plain"]
    assert all(part in page for part in ("--- hidden", "--max-iters", "%agent insert", "Default: 2 GB"))
    kernel.ok("%config AgentNB.max_iters = 2")
    model.says("clean = df")
    assert len(kernel.execute(CELL).run.attempts) == 2
    assert kernel.value("__import__('agentnb').solve('x', 'assert x').max_iters") == "2"
    assert all(
        part in kernel.ok("%agent status").printed for part in (model.url, "idle", "2 attempts", "2 GB")
    )
    kernel.ok("%agent stop")
    assert ", stopped" in kernel.ok("%agent status").printed


def test_in_a_terminal_it_is_plain_text_and_loading_is_light(model, tmp_path):
    model.says("print('\\x1b[2J')\nn = 1", "n = 2")
    script = tmp_path / "run.ipy"
    cell = "Make `n`.\\nassert n == 2"
    script.write_text(
        "%load_ext agentnb\nimport sys\nprint({'httpx2', 'docker', 'pandas'} & set(sys.modules))\n"
        f"get_ipython().run_cell_magic('agent', '', '{cell}')\nprint('n is', n)\n"
    )
    printed = subprocess.run([sys.executable, "-m", "IPython", script], capture_output=True, text=True).stdout
    assert all(part in printed for part in ("set()", "✗ Attempt 1", "Passed 1 check", "n is 2"))
    assert "\x1b[2J" not in printed
    assert "<div" not in printed
