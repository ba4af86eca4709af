"""Looks keep their variables, reach nothing else and hold the limits, on every back end."""

import os
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from agentnb.cell.suite import Suite
from agentnb.cell.task import Context, Task
from agentnb.sandbox import session
from agentnb.sandbox.client import open_sandbox
from agentnb.sandbox.uploads import load
from agentnb.settings import Settings
from agentnb.state import Budget, Printed, Stopped
from agentnb.verifiers.code.execute import Executor
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.workspace.scratchpad import Scratchpad
from tests.sandbox import rig
from tests.sandbox.test_limits import CASES

MESS = """
import json, os, subprocess, threading, time
kept, json.load, os.environ['LEFT'] = 1, None, 'yes'
print('left', end='', file=open('left.txt', 'w'))
def scribble():
    while True:
        open('thread.txt', 'w').close()
        time.sleep(0.001)
threading.Thread(target=scribble).start()
child = subprocess.Popen(['sh', '-c', 'while :; do : > child.txt; sleep 0.01; done'])
"""
TRACES = """
import json, os, threading, time
time.sleep(0.05)
result = ['kept' in globals(), json.load is None, 'LEFT' in os.environ, os.listdir('.')]
result += [thread for thread in threading.enumerate() if 'scribble' in thread.name]
"""
NO_TRACE = [False, False, False, []]


class Run:
    """A run's sandbox, with no model."""

    def __init__(self, stack, progress=lambda _: None, settings=None, **task):
        self.task = replace(Task("Make `result`.", outputs=("result",)), **task)
        self.settings = Settings.load({"memory": "256MB"} | (settings or {}))
        self.budget = Budget(self.settings)
        uploads = load({**self.task.inputs, **self.task.hidden_inputs}, self.task.files, 2**30)
        opening = open_sandbox(self.settings, self.budget, progress, uploads, self.task.hosts)
        self.sandbox = stack.enter_context(opening)
        self.scratchpad = Scratchpad(self.task, self.sandbox, self.settings)
        self.look = self.scratchpad.run

    def shown(self, code):
        found = self.look(code)
        assert found.passed, found
        return found.output.strip()

    def attempt(self, code):
        return Executor(InlineTests(self.task, self.sandbox), self.settings).execute(code)


@pytest.fixture
def start(box):
    with ExitStack() as stack:
        yield lambda **task: Run(stack, **task)


def notebook(**variables):
    return Context(shared=True, variables=variables)


def test_a_look_keeps_its_names_and_files_in_one_process_also_after_it_raised(start):
    run = start(inputs={"rows": [1]})
    assert run.shown("import os\nrows.append(2)\ndef third():\n    return rows[2]\npid = os.getpid()") == ""
    failed = run.look("with open('note', 'w') as file:\n    file.write('here')\nx = 5\nthird()")
    assert (failed.fault.types[0], failed.fault.code_lines, failed.lost) == ("IndexError", [4], "")
    assert run.shown("rows\nopen('note').read()\nx, pid == os.getpid()") == "[1, 2]\nhere\n(5, True)"


@pytest.mark.parametrize("fresh", [False, pytest.param(True, marks=pytest.mark.one_backend)])
def test_an_attempt_finds_no_trace_of_a_look_and_the_next_look_has_it_all_back(start, fresh):
    run = start(settings={"fresh": fresh})
    drawn = run.shown(f"{MESS}\nimport random, numpy\nxs = [random.random(), numpy.random.rand()]\nxs")
    assert run.look("xs.append(3)\n1 / 0").fault
    assert run.attempt(f"{TRACES}\nopen('attempt.txt', 'w').close()").values == {"result": NO_TRACE}
    again = run.look("xs[:2]\nxs[2:], open('left.txt').read(), os.path.exists('attempt.txt')")
    assert again.output == f"{drawn}\n([3], 'left', False)\n"
    assert (again.lost.startswith("Earlier looks ran again"), run.look("kept").lost) == (True, "")


@pytest.mark.one_backend
def test_a_second_scratchpad_and_a_later_run_find_no_trace(start):
    run = start()
    run.shown(MESS)
    assert Scratchpad(run.task, run.sandbox, run.settings).run(f"{TRACES}\nresult").output == f"{NO_TRACE}\n"
    assert run.shown("kept") == "1"
    with ExitStack() as stack:
        Run(stack).shown(MESS)  # and never closed
    assert start().attempt(TRACES).values == {"result": NO_TRACE}


@pytest.mark.one_backend
def test_runs_in_two_threads_keep_their_own_variables(start):
    first, second, seen = start(), start(), []
    first.shown(MESS)

    def other():
        first_attempt = second.attempt(TRACES).values["result"]
        seen.extend([first_attempt, second.shown("kept = 2\nkept")])

    (thread := threading.Thread(target=other)).start()
    thread.join()
    first.scratchpad.close()  # which must not end the other's process
    assert (seen, second.look("kept").lost, first.shown("kept")) == ([NO_TRACE, "2"], "", "1")


@pytest.mark.one_backend
def test_memory_that_a_look_holds_does_not_count_against_an_attempt(start):
    run = start()
    run.shown("hoard = b'x' * 150 * 2**20")
    code = "import time\nresult = len(hoard := b'x' * 150 * 2**20)\ntime.sleep(0.1)"
    assert run.attempt(code).evidence.passed


def test_hidden_tests_and_inputs_stay_out_of_reach(start):
    suite = Suite.of("assert result", "open('answers', 'w').write(str(truth))\nassert result == truth")
    run = start(suite=suite, hidden_inputs={"truth": 41}, context=notebook(other=2))
    run.shown("import os\nother")
    assert [result.outcome for result in run.attempt("result = 41").evidence.results][-1] == "passed"
    assert run.shown("os.listdir('.')") == "[]"
    assert run.look("truth").fault.types[0] == "NameError"


@pytest.mark.one_backend
def test_a_later_look_reads_more_of_the_notebook_and_keeps_what_a_look_assigned(start):
    run = start(context=notebook(a=[1], b=2, c=3, d=4, password="hunter-two"))
    run.shown("a.append(0)\nb = 20\nglobals()['c'] = 30")
    found = run.look("a, b, c, d")
    assert (found.output, found.lost) == ("([1, 0], 20, 30, 4)\n", "")
    with pytest.raises(Stopped, match="-i password"):
        run.look("password")


@pytest.mark.one_backend
def test_a_look_whose_source_hides_a_variable_counts_once(start):
    run = start(context=notebook(far=7))
    run.shown("seen = []")
    assert run.shown("seen.append(1)\neval('f' + 'ar'), seen") == "(7, [1])"


@pytest.mark.parametrize(
    "case",
    ["endless loop", "memory"]
    + [
        pytest.param(c, marks=pytest.mark.one_backend)
        for c in ("threads", "scratch", "printing", "os._exit", "segfault")
    ],
)
def test_a_runaway_look_names_its_cause_and_earlier_variables_stay(start, case):
    code, settings, cause, _ = CASES[case]
    run = start(settings=settings)
    run.shown("x = 1")
    found = run.look(f"x = 2\nprint('began')\n{code}")
    assert (cause in found.ended, found.timed_out) == (True, case == "endless loop")
    assert (found.output[:6], len(found.output) <= 10_000) == ("began\n", True)
    assert found.lost == "This look's changes are lost, but not those of earlier looks."
    assert run.shown("import os\nx, os.listdir('.')") == "(1, [])"


@pytest.mark.one_backend
def test_each_look_has_the_limits_to_itself(start):
    run = start(settings={"timeout": 2})
    for _ in range(3):  # together, they are over the limits on time and printing
        run.shown("import time\ntime.sleep(0.7)\nprint('x' * 5 * 2**20)")


@pytest.mark.one_backend
def test_an_attempt_says_whether_its_code_or_its_tests_timed_out(start):
    run = start(settings={"timeout": 1}, suite=Suite("while result: pass\nassert True"))
    attempts = map(run.attempt, ["while True: pass", "result = 1", "1 / 0"])
    assert [done.evidence.timed_out for done in attempts] == [True, True, False]


@pytest.mark.one_backend
def test_the_deadline_and_stop_end_a_look(start):
    def stop(event):
        if isinstance(event, Printed):
            raise KeyboardInterrupt

    run = start(progress=stop, settings={"deadline": 600})
    run.shown("x = 1")
    run.budget.started -= run.budget.seconds_left - 0.5
    with pytest.raises(Stopped, match="deadline"):
        run.look("while True: pass")
    run.budget.started += 600
    with pytest.raises(KeyboardInterrupt):
        run.look("print(1)\nwhile True: pass")
    assert session.current().status().state == "stopped"
    assert run.look("assert x == 1").passed


@pytest.mark.one_backend
def test_a_look_that_cannot_be_repeated_is_named_and_the_others_are_kept(start, monkeypatch):
    monkeypatch.setenv("ROUND", "first")
    run = start(env=("ROUND",))
    for code in (
        "import os\na = 1",
        "b = 2\nif os.environ['ROUND'] != 'first': os._exit(1)",
        "c = b",
        "d = 4",
    ):
        run.shown(code)
    monkeypatch.setenv("ROUND", "second")
    run.attempt("result = 1")
    found = run.look("[name for name in 'abcd' if name in globals()]")
    assert (found.output, found.lost.endswith("`b` and `c`.")) == ("['a', 'd']\n", True)


@pytest.mark.one_backend
def test_a_look_that_reached_a_host_is_not_repeated(start, tmp_path):
    Path("page").write_text("hello")
    with rig.serving(server := rig.FileServer(tmp_path)) as address:
        run = start(hosts=(address,))
        run.shown("from urllib.request import urlopen")
        for _ in range(2):
            assert run.shown(f"page = urlopen('http://{address}/page').read()\npage") == "b'hello'"
        run.attempt("result = 1")
        found = run.look("'urlopen' in globals(), 'page' in globals()")
    assert (found.output, "`page`" in found.lost, len(server.asked)) == ("(True, False)\n", True, 2)


@pytest.mark.one_backend
def test_ten_thousand_characters_come_back_with_what_is_missing(start):
    run = start()
    assert run.look("print('é' * 9999)").output == "é" * 9999 + "\n"
    *lines, last = run.shown("for n in range(50_000): print(f'𝄞 {n:07}')").split("\n")
    assert lines == [f"𝄞 {n:07}" for n in range(988)]
    assert last == "[… not shown: 49,012 lines, 490,120 characters]"


@pytest.mark.parametrize("table", ["wide", "__import__('polars').from_pandas(wide)"])
@pytest.mark.one_backend
def test_a_table_prints_with_all_its_columns_whole(start, table):
    wide = pd.DataFrame({f"column_{n}": ["word " * 20 + "end" if n == 30 else n] for n in range(60)})
    run = start(inputs={"wide": wide})
    for code in (table, f"print({table})"):
        lines = run.shown(code).split("\n")
        assert any(all(label in line for label in wide) for line in lines)
        assert any(wide.column_30[0] in line for line in lines)


@pytest.mark.one_backend
def test_only_a_last_expression_has_an_outline(start):
    run = start(inputs={"df": pd.DataFrame({"a": [1, 2]})}, settings={"share": "schema"})
    assert [found.outline.rows for found in run.look("1\ndf").summaries] == [2]
    assert [run.look(code).summaries for code in ("df\nx = df", "print(df)", "df;", "")] == [[]] * 4


READERS = {
    "python": "open('data/a.csv').read()",
    "polars": "import polars\nresult = polars.scan_csv('data/a.csv')",
    "pyarrow": "import pyarrow\npyarrow.memory_map('data/a.csv').read()",
    "duckdb": "import duckdb\nduckdb.sql(\"from 'data/a*.csv'\").fetchall()",
    "another program": "import subprocess\nsubprocess.run(['cat', 'a.csv'], cwd='data')",
    "before a failure": "import os\nos.chdir('data')\nopen('a.csv').read()\n1 / 0",
}


def test_the_files_that_an_attempt_read_are_observed(start):
    Path("data").mkdir()
    files = ("data/a.csv", "data/b.csv", "data/empty.csv")
    for name in files:
        Path(name).write_text("n\n1\n" * ("empty" not in name))
    os.utime(files[0], (2**32, 2**32))  # by a clock that is ahead of the sandbox's
    suite = Suite("assert open('data/b.csv').read()")
    run = start(files=files, suite=suite, settings={"memory": "2GB"})
    run.shown("open('data/b.csv').read()")
    read = {name: run.attempt(f"result = 1\n{code}").files_read for name, code in READERS.items()}
    assert read == {name: ["data/a.csv"] for name in READERS}
    listing = "import glob, os\nresult = [os.path.getsize(name) for name in glob.glob('data/*')]"
    assert run.attempt(listing).files_read == []
    assert run.attempt(listing.replace("os.path.getsize(name)", "open(name).read()")).files_read == [*files]
    unknown = [
        "import os\nos.remove('data/a.csv')",
        "import os\nos._exit(0)",
        "result = lambda: open('data/a.csv')",
    ]
    assert [run.attempt(code).files_read for code in unknown] == [None] * 3
