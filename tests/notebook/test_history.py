"""Which cell `%agent fix` means, and what it starts from."""

import sys
import weakref

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agentnb import AgentError
from agentnb.notebook.place import Place

pytestmark = pytest.mark.shared_kernel

LOAD = "%load_ext agentnb"
DATA = """
import collections, dataclasses, datetime, functools, sqlite3
import numpy as np, pandas as pd, polars as pl
from numpy import sqrt
df, frame, grid = pd.DataFrame({'a': [1, 2], 'b': ['x', 'y']}), pl.DataFrame({'a': [1, 2]}), np.ones(2)
rows, nested, calls, day = [1, 2], {'k': [1], 't': pd.Series([1])}, 0, datetime.date(2024, 1, 1)
counts, steps, title = collections.Counter('ab'), iter([1, 2, 3]), 'first'
def label(table): table['a'] *= 10
def count():
    global calls
    calls += 1
def indirectly(): label(df)
@dataclasses.dataclass
class Cart:
    items: list
    def put(self, item): self.items.append(item)
    def note(self): rows.append(0)
    @property
    def size(self): return len(self.items)
cart = Cart([1])
"""


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a shell replaces
    vars(sys).pop("last_value", None)
    yield InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    InteractiveShell.clear_instance()
    vars(sys).pop("last_value", None)


def run(shell, *sources, **by_id):
    for id, source in [*((None, source) for source in sources), *by_id.items()]:
        shell.run_cell(source, store_history=True, cell_id=id)


def magics(shell):
    return shell.magics_manager.registry["AgentMagics"]


def to_fix(shell, errors="", **cells):
    """`cells` stand above `%agent fix`, and those in `errors` show one. With none, there is no extension."""
    sources = cells and cells | {"fix": "%agent fix"}
    agents = {id: source if source.startswith("%%agent") else "" for id, source in sources.items()}
    return magics(shell)._history.cell_to_fix(Place("fix", agents, sources=sources, errors=list(errors)))


@pytest.mark.parametrize(
    ("source", "name", "check"),
    [
        ("label(df); 1/0", "df", "it.a.tolist() == [1, 2]"),
        ("indirectly()\n1/0", "df", "it.a.tolist() == [1, 2]"),
        ("%%time\nlabel(df)\n1/0", "df", "it.a.tolist() == [1, 2]"),
        ("%%capture\nlabel(df)\n1/0", "df", "it.a.tolist() == [1, 2]"),
        ("label(df)\ndf = df.head(1)\n1/0", "df", "it.a.tolist() == [1, 2]"),
        ("other = df\nother.loc[0, 'a'] = 7\n1/0", "df", "it.a.tolist() == [1, 2]"),
        ("frame.extend(frame)\n1/0", "frame", "len(it) == 2"),
        ("np.add(grid, 1, out=grid)\n1/0", "grid", "it.tolist() == [1, 1]"),
        ("rows.pop() / 0", "rows", "it == [1, 2]"),
        ("rows += [3]\n1/0", "rows", "it == [1, 2]"),
        ("nested['k'].append(2)\n1/0", "nested", "it['k'] == [1]"),
        ("nested.get('t')[0] = 5\n1/0", "nested", "it['t'].tolist() == [1]"),
        ("counts.subtract('a')\n1/0", "counts", "it['a'] == 1"),
        ("next(steps)\n1/0", "steps", "next(it) == 1"),
        ("count()\n1/0", "calls", "it == 0"),
        ("title += '!'\n1/0", "title", "it == 'first'"),
        ("cart.put(2)\n1/0", "cart", "it == Cart([1])"),
        ("cart.note()\n1/0", "rows", "it == [1, 2]"),
    ],
)
def test_a_change_is_found_by_content_however_it_was_made(shell, source, name, check):
    run(shell, LOAD, DATA, source)
    broken = to_fix(shell)
    assert (list(broken.cell.before), broken.spoilt, broken.unsure) == ([name], [], [])
    assert eval(check, shell.user_ns | {"it": broken.cell.before[name]})


def test_what_was_only_read_is_not_kept_and_raises_no_doubt(shell):
    reads = "df.sum(), frame.sum(), sqrt(grid), rows, nested, day, counts, cart.size, title, df.a, Cart([])"
    run(shell, LOAD, DATA, f"print({reads})\n1/0")
    broken = to_fix(shell)
    assert (broken.cell.before, broken.spoilt, broken.unsure) == ({}, [], [])


@pytest.mark.parametrize(
    ("setup", "source", "spoilt", "unsure"),
    [
        ("big = {'a': np.zeros(10_000_001, 'int8')}", "label(big)\n1/0", ["big"], []),
        ("big = np.zeros(10_000_001, 'int8')", "big += 1\n1/0", ["big"], []),
        ("big = np.zeros(10_000_001, 'int8')", "big.fill(1)\n1/0", [], ["big"]),
        ("many = list(range(1_000_000))", "many.append(1)\n1/0", [], ["many"]),
        ("con = sqlite3.connect(':memory:')\ndef ask(): con.execute('select 1')", "ask()\n1/0", [], ["con"]),
        ("lines = (n for n in rows)", "next(lines)\n1/0", [], ["lines"]),
        ("tags = pd.DataFrame({'t': [[1]]})", "tags.t.map(list.clear)\n1/0", [], ["tags"]),
        ("def seen(log=[]): log.append(1)", "seen()\n1/0", [], ["seen"]),
    ],
)
def test_what_could_not_be_copied_is_named(shell, setup, source, spoilt, unsure):
    run(shell, LOAD, DATA, setup, source)
    assert (to_fix(shell).spoilt, to_fix(shell).unsure) == (spoilt, unsure)


@pytest.mark.parametrize(
    ("source", "spoilt", "unsure"),
    [
        ("label(df); 1/0", ["df"], []),
        ("%%time\nindirectly()\n1/0", ["df"], []),
        ("count()\n1/0", ["calls"], []),
        ("rows.pop() / 0", [], ["rows"]),
        ("total = calls / 0", [], []),
        ("1/0\nlabel(df)", [], []),
    ],
)
def test_before_agentnb_was_loaded_nothing_was_copied(shell, source, spoilt, unsure):
    run(shell, DATA, source, LOAD)
    broken = to_fix(shell)
    assert (broken.cell.source, broken.spoilt, broken.unsure) == (source, spoilt, unsure)


def test_keeping_copies_runs_none_of_the_users_code_and_keeps_no_model_alive(shell):
    shell.user_ns["weakref"] = weakref
    loud = "class Model:\n    def __getstate__(self): log.append(1)\nlog, models = [], [Model()]"
    run(shell, LOAD, loud, "alive = weakref.ref(models[0])\ndel models\nfreed = alive() is None")
    assert (shell.user_ns["log"], shell.user_ns["freed"]) == ([], True)


def test_of_two_cells_that_raised_before_loading_the_other_is_never_taken(shell):
    run(shell, a="1/0", b="[][0]", load=LOAD)
    assert to_fix(shell, "ab", a="1/0", b="[][0]", load=LOAD).cell.source == "[][0]"
    with pytest.raises(AgentError, match="does not hold the error of the cell that starts `1/0`"):
        to_fix(shell, "a", a="1/0", load=LOAD)
    run(shell, a="1/0")
    assert to_fix(shell, "a", a="1/0", load=LOAD).cell.source == "1/0"


@pytest.mark.parametrize("loaded", [True, False])
def test_an_interrupted_cell_is_not_passed_over(shell, loaded):
    cells = {"a": "1/0", "b": "raise KeyboardInterrupt"}
    run(shell, *[LOAD] * loaded, **cells, load=LOAD)
    for layout in ({}, cells):
        with pytest.raises(AgentError, match="was interrupted"):
            to_fix(shell, "ab", **layout)


def test_the_cell_directly_above_is_meant_and_one_further_up_only_if_it_raised_last(shell):
    run(shell, LOAD, a="1/0", look="2")
    assert to_fix(shell, "a", a="1/0", look="2").cell.id == "a"
    run(shell, b="[][0]")
    assert to_fix(shell, "a", a="1/0", markdown="", note="# why?", load=LOAD).cell.id == "a"
    run(shell, b="[1][0]")  # mended by hand, with its `%agent fix` left under it
    for above in ({"a": "1/0", "b": "[1][0]"}, {"look": "2"}):
        with pytest.raises(AgentError, match="cell above has not raised"):
            to_fix(shell, "a", **above)


def test_an_edited_cell_a_forgotten_one_and_an_agent_cell_each_stop_it(shell):
    run(shell, LOAD, a="1/0", b="2/0", c="3/0", d="4/0")
    with pytest.raises(AgentError, match="has changed since it raised"):
        to_fix(shell, "cd", c="3/0", d="5/0")
    with pytest.raises(AgentError, match="does not hold the error"):
        to_fix(shell, "a", a="1/0")
    with pytest.raises(AgentError, match="use `%agent retry`"):
        to_fix(shell, "de", d="4/0", e="%%agent\nCount.")


def test_the_cell_that_loads_agentnb_can_be_the_broken_one(shell):
    run(shell, a="1/0", b=f"{LOAD}\n[][0]")
    assert to_fix(shell).cell.id == "b"


@pytest.mark.parametrize(
    ("source", "succeeded"),
    [
        ("%%time\nx = 1", True),
        ("%%time\n1/0", False),
        ("%%capture\nx = 1", True),
        ("%%capture\n%%capture\n1/0", False),
        ("get_ipython().run_cell('x = 1')\nget_ipython().run_cell('')\n1/0", False),
        ("get_ipython().run_cell('%agent stop')\nx = 1", True),
        ("import asyncio\nawait asyncio.sleep(0)\nget_ipython().run_cell('x = 1')", True),
    ],
)
def test_only_the_outermost_cell_begins_and_ends(shell, monkeypatch, source, succeeded):
    run(shell, LOAD, "%agent stop")
    commands, events = magics(shell)._commands, []
    monkeypatch.setattr(commands, "begin", lambda cell: events.append((cell.id, cell.source)))
    monkeypatch.setattr(commands, "end", lambda succeeded: events.append(succeeded))
    run(shell, "", "%agent stop", a=source, b="pass")
    assert events == [("a", source), succeeded, ("b", "pass"), True]


def test_a_fix_makes_a_functions_change_once_or_warns(kernel, model):
    kernel.ok("rows = [1]\ndef grow(items): items.append(2)")
    kernel.execute("grow(rows); n = len(rows) / 0")
    model.says("grow(rows)\nn = len(rows)")
    assert "applied-twice" not in [warning.kind for warning in kernel.ok("%agent fix").run.warnings]
    assert kernel.value("n") == "2"

    kernel.ok("many = list(range(1_000_000))")
    kernel.execute("many.append(1)\nm = len(many) / 0")
    model.says("many.append(1)\nm = len(many)")
    assert "applied-twice" in [warning.kind for warning in kernel.ok("%agent fix").run.warnings]
    assert kernel.value("m") == "1000001"
