"""What the model and the sandbox get of a notebook, and what they never get."""

import json
from pathlib import Path

import pytest

from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

TABLES = """\
import pandas as pd
from math import floor
flights = pd.DataFrame({"carrier": ["F9", "F9", "UA"], "delay": [30.0, 10.0, 4711.5]})
airlines = pd.DataFrame({"carrier": ["F9", "UA"], "name": ["Frontier", "United"]})
limit, features = 8675, ["delay", "carrier"]
def late(minutes, grace=15):
    return minutes > grace
"""
CANARIES = """\
import os, types
text = "canary-text"
settings = {"host": "db", "password": "canary-dict"}
class Account:
    def __init__(self, key):
        self.key = key
account = Account("canary-object")
raw, nested = b"canary-bytes", [1, (2, {"k": types.SimpleNamespace(v="canary-nested")})]
def connect(password="canary-default"):
    return password
def reveal():
    return text
closed = (lambda secret: lambda: secret)("canary-closure")
url = f"postgres://me:canary-fstring@{limit}"  # canary-comment
"""
HOLDERS = ["text", "settings", "account", "raw", "nested", "connect", "reveal", "closed", "url"]


def test_the_model_is_told_of_tables_numbers_functions_and_imports_but_of_no_value(kernel, model):
    kernel.ok(TABLES)
    for _ in range(6):  # until its source is no longer among the recent cells
        kernel.ok("pass")
    model.says(
        "best = flights[flights.delay.map(late) & (flights.delay < limit)]\nbest.merge(airlines).name[0]"
    )
    run = kernel.ok("%%agent\nWhich airline is late?").run
    assert (run.answer.summary, sorted(run.used)) == ("Frontier", ["airlines", "flights", "late", "limit"])
    for told in (
        "`flights`",
        "3 rows",
        "delay float64",
        "`limit`",
        "(minutes, grace=",
        "['delay', 'carrier']",
    ):
        assert told in model.heard
    assert "from math import floor" in model.heard
    assert not any(value in model.prompt(0) for value in ("Frontier", "4711", "8675"))
    (entry,) = Path(".agentnb").glob("*.json")
    assert json.loads(entry.read_text())["inputs"] == ["airlines", "flights", "late", "limit"]


def test_no_secret_reaches_the_model_or_the_sandbox(kernel, model):
    kernel.ok(TABLES)
    kernel.ok(CANARIES)
    kernel.ok("%env TOKEN=canary-env\n!echo canary-shell")
    kernel.execute("raise ValueError('could not log in as ' + text + ' canary-error')")
    saved = []
    for name in HOLDERS:
        model.says(f"print({name}() if callable({name}) else getattr({name}, '__dict__', {name}))")
        run = kernel.execute("%%agent\nShow me something.").run
        assert (run.stop, len(model.requests)) == ("withheld", 1)
        assert f"`-i {name}`" in run.reason
        saved.append(model.heard + repr(run.attempts))
    model.says("import gc, os\nprint(os.environ, globals(), late.__globals__, flights)")
    saved.append(repr(kernel.ok("%%agent\nShow me everything.").run.attempts) + model.heard)
    assert "ValueError" in model.heard
    assert "canary" not in "".join(saved)

    model.says("len(text)")
    assert kernel.ok("%%agent -i text\nHow long is it?").run.answer.summary == "11"


def test_named_and_schema_tell_nothing_of_the_rest_but_stored_code_still_replays(kernel, model):
    kernel.ok(TABLES)
    model.says("len(airlines)")
    for flags in ("--context named", "--share schema"):
        run = kernel.execute(f"%%agent {flags}\nHow many are there?", "a").run
        assert (run.stop, "airlines" in model.heard) == ("withheld", False)
    kernel.ok("%%agent\nHow many are there?", "a")
    model.says()
    assert kernel.ok("%%agent --context named\nHow many are there?", "a").run.answer.summary == "2"


def test_what_only_hidden_tests_use_is_never_told_or_given(kernel, model):
    kernel.ok(f"{TABLES}truth = pd.DataFrame({{'secret_column': [3]}})")
    model.says("n = int(truth.secret_column[0])", "n = len(flights)")
    run = kernel.ok(
        "%%agent --no-audit\nCount as `n`.\n---\nassert n\n--- hidden\nassert n == truth.iloc[0, 0]"
    ).run
    assert "NameError" in run.attempts[0].error
    assert "truth" not in model.prompt(0)
    assert "secret_column" not in model.prompt(0)


def test_code_that_reads_a_variable_meant_for_the_tests_is_warned_of(kernel, model):
    kernel.ok("X, y_test = [1, 2], [2, 4]")
    model.says("guess = list(y_test)")
    run = kernel.ok("%%agent --no-audit\nPredict from `X`, as `guess`.\n---\nassert guess == y_test").run
    assert "`y_test`: for the tests only" in model.heard
    assert "copies-tests" in [warning.kind for warning in run.warnings]


def test_a_misspelt_name_stops_the_cell_and_an_unknown_one_is_told(kernel, model):
    kernel.ok("X_train = [1, 2]")
    model.says(Reply("QUESTION: What is it?"))
    assert "Did you mean `X_train`?" in kernel.execute("%%agent\nWhat is the sum of `X_trian`?").error
    assert not model.requests
    kernel.execute("%%agent\nWhat is the sum of `budget`?")
    assert "No variable is called `budget`" in model.heard


def test_a_file_that_was_not_granted_stops_the_run_with_its_flag(kernel, model):
    Path("rates 2026.csv").write_text("rate\n2\n")
    model.says("import pandas as pd\npd.read_csv('rates 2026.csv').rate[0]")
    run = kernel.execute("%%agent\nWhat is the rate?").run
    assert (run.stop, len(run.attempts)) == ("withheld", 1)
    assert '`--file "rates 2026.csv"`' in run.reason
    assert kernel.ok('%%agent --file "rates 2026.csv"\nWhat is the rate?').run.answer.summary == "2"


def test_among_hundreds_of_variables_the_prompt_is_bounded_and_has_the_columns_that_matter(kernel, model):
    kernel.ok("import pandas as pd\nsales = pd.DataFrame({'region': ['N'], 'revenue': [1.5]})")
    kernel.ok(
        "globals().update({f't{n}': pd.DataFrame({f'c{n}_{k}': [k] for k in range(30)}) for n in range(200)})"
    )
    model.says("1")
    kernel.ok("%%agent\nWhat is the revenue by region?")
    assert "revenue float64" in model.heard
    assert len(model.prompt(0)) < 16_000
    inputs = " ".join(f"-i t{n}" for n in range(200))
    kernel.ok(f"%%agent {inputs}\nWhat is the sum of c150_7?")
    assert "c150_29" in model.prompt()
    assert len(model.prompt()) < 24_000


def test_a_variable_that_the_code_does_not_read_is_not_copied(kernel, model):
    kernel.ok(
        "import pandas as pd\ncopies = []\n"
        "class Watched(pd.DataFrame):\n"
        "    def __reduce_ex__(self, protocol):\n        copies.append(1)\n        return pd.DataFrame, ()\n"
        "big, small = Watched({'a': [1]}), pd.DataFrame({'b': [2]})"
    )
    model.says("small.b.sum()")
    kernel.ok("%%agent\nWhat is the total of b?")
    assert ("`big`" in model.heard, kernel.value("copies")) == (True, "[]")
