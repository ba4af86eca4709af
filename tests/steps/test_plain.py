"""The plain form of a real run, in a shell with no agentnb, leaves the variables as the run did."""

import sys
from dataclasses import replace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agentnb.cell.step_comment import step_comment, version_of
from agentnb.record import Attempt, Footprint, Run, Step
from agentnb.render.wording import as_cell, as_plain_cell
from agentnb.steps.copies import is_copy
from agentnb.values.comparing.compare import same

SETUP = """\
import pandas as pd
from datetime import datetime
df = pd.DataFrame({'kind': ['a', 'b', 'a'], 'mass': [3000.0, 5000.0, None]})
alias, rows, limit, json, tmp, e = df, [3, 1, 2], 4000, 'mine', 'mine', 'mine'
same_rows, tagged = rows, pd.DataFrame({'tags': [['x']]})
same_tagged = tagged"""
TOTAL = "Make `total`.\n---\nassert total == 2"
ASK = "What is it?"
# The agent cell, the model's code, and whether the code goes in as it was written.
CASES = {
    "nothing to hide": (TOTAL, "import pandas as pd\ntotal = int(pd.notna(df.mass).sum())  # rows", True),
    "a new import": (TOTAL, "from math import floor\ntotal = floor(2.5)", True),
    "a comprehension": (TOTAL, "total = len([e for e in rows if e > 1])", True),
    "a question": (ASK, "df.mass.max()", True),
    "rebinding in place": ("-o df\nDrop nulls.\n---\nassert len(df) == 2", "df = df.dropna()", True),
    "scratch": (TOTAL, "tmp = df.dropna()\nother = len(tmp)\ntotal = other", False),
    "a scratch table": (TOTAL, "df = pd.DataFrame({'a': [1, 2]})\ntotal = len(df)", False),
    "an except clause": (TOTAL, "try:\n    1 / 0\nexcept Exception as e:\n    total = 2", False),
    "a match": (TOTAL, "match [2]:\n    case [tmp]:\n        total = tmp", False),
    "a walrus": (TOTAL, "total = [tmp := 2 for _ in [1]][0]", False),
    "an import over a variable": (TOTAL, "import json\ntotal = json.loads('2')", False),
    "an import over an import": (TOTAL, "import datetime\ntotal = datetime.timedelta(2).days", False),
    "a star": (TOTAL, "from math import *\ntotal = floor(e)", False),
    "a future": (TOTAL, "from __future__ import annotations\ntmp: Nothing = 2\ntotal = tmp", False),
    "a built-in's name": (TOTAL, "max = max(rows)\ntotal = max - 1", False),
    "a global": (TOTAL, "def set_it():\n    global tmp\n    tmp = 2\nset_it()\ntotal = tmp", False),
    "globals": (TOTAL, "globals()['tmp'] = 2\ntotal = 2", False),
    "eval": (TOTAL, "limit = 1\ntotal = eval('sum(limit for _ in [0, 0])')", False),
    "a query": (TOTAL, "limit = 0\ntotal = len(df.query('mass > @limit'))", False),
    "a query in a helper": (
        TOTAL,
        "limit = 0\ndef heavy(t):\n    return t.query('mass > @limit')\ntotal = len(heavy(df))",
        False,
    ),
    "duckdb": (TOTAL, "import duckdb\ndf = df.dropna()\ntotal = len(duckdb.sql('from df').df())", False),
    "duckdb in a comprehension": (
        TOTAL,
        "import duckdb\ndf = df.dropna()\ntotal = [len(duckdb.sql(q).df()) for q in ['from df']][0]",
        False,
    ),
    "a class body": (TOTAL, "limit = 2\nclass Rule:\n    limit = limit\ntotal = Rule.limit", False),
    "text over lines": (TOTAL, "tmp = '''a\\\\\n\"\"\"'''\ntotal = eval('len(tmp)') - 4", False),
    "an edit": (ASK, "df.dropna(inplace=True)\nlen(df)", False),
    "an edit by a helper": (ASK, "def grow(xs):\n    xs += [9]\ngrow(rows)\nlen(rows), 1  # both", False),
    "an edit and then a new object": (ASK, "rows.pop()\nrows = [*rows, 2]\nlen(rows)", False),
    "a deletion": (TOTAL, "total = len(rows) - 1\ndel rows", False),
    "a result and an answer": ("--no-tests\nMake `n`.", "tmp = 4; n = tmp + 1; tmp * n", False),
    "writing in place": (
        "-o df\nTo kg.\n---\nassert df.mass[0] == before.df.mass[0] / 1000",
        "df['mass'] /= 1000",
        False,
    ),
    "a list in place": ("-o rows\nSort.\n---\nassert rows == [1, 2, 3]", "rows.sort()", False),
    "a list in a table": (
        "-o tagged\nTag.\n---\nassert tagged.tags[0][1]",
        "tagged.tags[0].append('y')",
        False,
    ),
    "checks that bind": (f"{TOTAL}\nfor tmp in rows:\n    assert tmp\nimport json", "total = 2", True),
    "checks that write": (f"{TOTAL}\nrows.clear()\nassert not rows", "total = 2", True),
    "checks for pytest": (f"{TOTAL}\ne = 2\ndef test_it():\n    assert total == e", "total = 2", True),
}


def new_shell():
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell(SETUP).raise_error()
    return shell


def variables(shell):
    """But for modules and functions that an import has added."""
    mine = {name: value for name, value in shell.user_ns.items() if name not in shell.user_ns_hidden}
    added = {"floor", "expect", "deepcopy", "pickle", "__warningregistry__"}
    return {name: value for name, value in mine.items() if name not in added and not name.startswith("_i")}


@pytest.fixture(autouse=True)
def own_main(monkeypatch):
    """A shell takes the place of `__main__`."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture
def agent(model, monkeypatch):
    """Runs an agent cell in a shell of its own, and returns its run, that shell and the cell's value."""
    runs = []
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    monkeypatch.setattr("agentnb.render.text.Printer.finish", lambda _, run: runs.append(run))

    def run(cell, *codes, setup="", broken=""):
        model.says(*codes)
        shell = new_shell()
        shell.run_cell(f"{setup}\n%load_ext agentnb").raise_error()
        shell.run_cell(broken)
        done = shell.run_cell({"%": "", "-": "%%agent "}.get(cell[0], "%%agent\n") + cell)
        done.raise_error()
        return runs[-1], shell, done.result

    return run


def ran(*sources):
    shell = new_shell()
    for source in sources:
        (done := shell.run_cell(source)).raise_error()
    return shell, done.result


@pytest.mark.parametrize(("cell", "code", "is_bare"), CASES.values(), ids=CASES)
def test_the_variables_and_the_value_are_those_of_the_agent_cell(agent, cell, code, is_bare):
    run, shell, answer = agent(cell, code)
    wanted, inserted = variables(shell), as_cell(run, run.code)
    for source in (inserted, as_plain_cell(run)):
        shell, value = ran(source)
        found = variables(shell)
        assert found.keys() == wanted.keys(), source
        assert [name for name in wanted if not same(found[name], wanted[name])] == [], source
        assert answer is None or value == answer
    assert (inserted.partition("\n")[2] == code) == is_bare
    assert is_copy(inserted, run, run.code)
    assert (step_comment(inserted).edited, step_comment(as_plain_cell(run))) == (False, None)


def test_a_write_that_todays_data_did_not_reach_is_kept_from_the_input(agent):
    run, *_ = agent(ASK, "if len(rows) > 3:\n    rows.pop()\nlen(rows)")
    shell, value = ran("rows.append(7)", as_cell(run, run.code))
    assert (value, shell.user_ns["rows"]) == (3, [3, 1, 2, 7])


def test_functions_and_classes_find_their_helpers_and_are_pickled(agent):
    code = (
        "import json\nlimit = 2\ndef tmp(x):\n    return x * limit\n"
        "def double(x):\n    return json.dumps(tmp(x) + len(rows))\n"
        "class Box:\n    def size(self):\n        return tmp(1)"
    )
    run, *_ = agent("Write `double` and `Box`.\n---\nassert double(1) == '5' and Box().size() == 2", code)
    again = "import pickle\nf, box = pickle.loads(pickle.dumps((double, Box())))"
    _, value = ran(as_plain_cell(run), "rows = []", again, "f(2), box.size(), limit, tmp, json")
    assert value == ("4", 2, 4000, "mine", "mine")


def test_checks_leave_a_result_that_is_an_object_as_the_code_made_it(agent):
    code = (
        "class Stack:\n    n = 0\n    def push(self):\n        self.n += 1\n        return self.n\n"
        "stack = Stack()"
    )
    run, *_ = agent("Make `stack`.\n---\nassert stack.push() == 1", code)
    assert ran(as_plain_cell(run), "stack.n")[1] == 0


def test_an_applied_change_is_made_and_the_checks_see_the_input_as_it_was(agent):
    run, *_ = agent(
        "Count `df`, as `n`.\n---\nassert n == len(df) - 1", "df.dropna(inplace=True)\nn = len(df)"
    )
    assert ran(as_plain_cell(run, applied=True), "n, len(df), len(alias)")[1] == (2, 2, 3)
    assert ran(as_plain_cell(run), "n, len(df)")[1] == (2, 3)


CART = "class Cart:\n    def __init__(self):\n        self.items = []\ncart = held = Cart()"
DATABASE = "import sqlite3\ncon = sqlite3.connect(':memory:')\ncon.execute('create table t as select 1')"


def test_only_the_inserted_cell_changes_an_object_that_apply_cannot(agent):
    run, *_ = agent("--no-tests\nAdd 1 to `cart`.", "tmp = 1\ncart.items.append(tmp)", setup=CART)
    run = replace(run, edits=[])
    assert ran(CART, as_cell(run, run.code), "held.items, held is cart, tmp")[1] == ([1], True, "mine")
    assert ran(CART, as_plain_cell(run), "held.items, cart.items")[1] == ([], [])


def test_the_inserted_cell_changes_a_database(agent):
    run, *_ = agent("--no-tests\nEmpty `con`.", "con.execute('delete from t')\ncon.commit()", setup=DATABASE)
    assert ran(DATABASE, as_cell(run, run.code), "con.execute('select * from t').fetchall()")[1] == []


def test_a_lazy_table_is_not_copied(agent):
    setup = "import duckdb\nrel = duckdb.sql('from range(3)')"
    run, *_ = agent(
        "-o rel\nDrop 0.\n---\nexpect(rel).rows(len(before.rel) - 1)",
        "rel = rel.filter('range > 0')",
        setup=setup,
    )
    assert ran(setup, as_plain_cell(run), "len(rel)")[1] == 2


def test_failing_attempts_are_inserted_with_the_same_care(agent):
    codes = ["total = (", "df.dropna(inplace=True)\ntmp = 1 / 0", "tmp = 3\ntotal = tmp", "total = 2"]
    run, *_ = agent(f"-n 4\n{TOTAL}", *codes)
    invalid, raising, wrong = (as_cell(run, code) for code in codes[:3])
    assert invalid.endswith("\ntotal = (")
    shell = new_shell()
    assert isinstance(shell.run_cell(raising).error_in_exec, ZeroDivisionError)
    assert len(shell.user_ns["df"]) == 3
    assert ran(wrong, "total, tmp")[1] == (3, "mine")


def test_a_failed_run_with_no_tests_still_binds_what_its_task_asks_for(agent):
    run, *_ = agent("--no-raise --no-tests -n 1\nMake the total.", "tmp = 0\ntotal = 1 / tmp")
    assert ran(as_cell(run, run.code).replace("tmp = 0", "tmp = 2"), "total, tmp")[1] == (0.5, "mine")


def test_a_mended_cell_goes_in_as_it_is(agent):
    code = "tmp = 2\ndf.dropna(inplace=True)"
    run, *_ = agent("%agent fix", code, broken="tmp = 2\ndf.dropna(inplace=True, k=1)")
    assert as_cell(run, run.code).partition("\n")[2] == code


def recorded(code, outputs, **footprint):
    attempt = Attempt(code, footprint=Footprint(**footprint))
    return Run(
        "Task",
        "code",
        status="passed",
        attempts=[attempt],
        input_names=["df"],
        output_names=outputs,
        step=Step("ab"),
    )


KG = "import json\ndf = to_kg(df)\njson.dumps(df)"
OTHER_RUNS = [
    recorded(KG, ["df"]),
    recorded(KG, ["df"], copies={"df": "shallow"}),
    recorded(KG, ["df"], copies={"df": "pickle"}, shadowed=["json"]),
    recorded(KG, ["df"], shadowed=["json"], ending=""),
    recorded(KG, [], copies={"df": "deep"}),  # before Apply
]


@pytest.mark.parametrize("run", OTHER_RUNS[:4])
def test_a_copy_is_known_whatever_was_seen_when_it_was_inserted(run):
    cells = [as_cell(other, KG) for other in OTHER_RUNS]
    assert len(set(cells)) == len(cells)
    formatted = [cell.replace('"', "'").replace("(df)", "( df, )") + "  # mine" for cell in cells]
    assert all(is_copy(cell, run, KG) for cell in (*cells, *formatted))
    assert {step_comment(cell).version for cell in cells} == {version_of(KG)}


@pytest.mark.parametrize(
    ("old", "new"),
    [("to_kg", "to_lb"), ("df, _agent_value =", "other, _agent_value ="), ("del _agent_step", "df = 1")],
)
def test_an_edited_copy_is_no_copy(old, new):
    run = OTHER_RUNS[2]
    cell = as_cell(run, KG)
    assert old in cell
    assert not is_copy(cell.replace(old, new), run, KG)
    assert step_comment(cell.replace(old, new)).edited
