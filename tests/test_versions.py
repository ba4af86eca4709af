"""The main paths through each dependency. scripts/oldest.py also runs these on the oldest versions."""

import datetime as dt
import os
import socket
from contextlib import closing

import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from packaging.version import Version

import agentnb
from agentnb import AgentError
from agentnb.sandbox.versions import OLDEST
from agentnb.values.comparing.compare import same
from scripts.oldest import pins
from tests import notebooks
from tests.cases.frames import VALUES
from tests.scripted import Reply
from tests.servers import Server, variables_for

SALES = {"shop": ["a", "b", "a"], "amount": [1.5, 2.0, None], "day": [dt.datetime(2024, 2, 29)] * 3}


def test_the_tables_oldest_versions_are_those_that_are_declared():
    assert OLDEST.items() <= pins().items()


def test_a_cell_in_a_kernel_fails_is_repaired_and_binds_its_table(kernel, model):
    if os.environ.get("TEST_OLDEST"):
        found = kernel.ok(f"from importlib.metadata import version\nprint(*map(version, {list(pins())}))")
        assert list(map(Version, found.printed.split())) == list(map(Version, pins().values()))
    kernel.ok("import pandas as pd\nsales = pd.DataFrame({'shop': ['a', 'b', 'a'], 'amount': [1, 2, 3]})")
    model.says("totals = sales", "totals = sales.groupby('shop', as_index=False).amount.sum()")
    run = kernel.ok("%%agent\nSum `sales` by shop as `totals`.\n---\nexpect(totals).unique('shop')").run
    assert [attempt.passed for attempt in run.attempts] == [False, True]
    assert {warning.kind for warning in run.warnings} == {"weak-tests"}
    assert kernel.value("totals.amount.tolist()") == "[4, 2]"


def test_values_go_in_and_come_back_exactly(model):
    given = {
        **VALUES,
        "pandas": pd.DataFrame(SALES),
        "polars table": pl.DataFrame(SALES),
        "arrow": pa.table(SALES),
    }
    model.says("back = given")
    run = agentnb.solve("Copy `given`.", f"assert len(back) == {len(given)}", {"given": given}, audit=False)
    assert [name for name, value in given.items() if not same(value, run.outputs["back"][name])] == []


@pytest.mark.parametrize(
    ("make", "answer"),
    [(pd.DataFrame, "sales.dropna()"), (pl.DataFrame, "sales.drop_nulls()"), (pa.table, "sales.drop_null()")],
    ids=["pandas", "polars", "pyarrow"],
)
def test_each_kind_of_table_is_described_checked_and_audited(make, answer, model):
    model.says("clean = sales", f"clean = {answer}")
    run = agentnb.solve("Drop nulls from `sales`.", "expect(clean).no_nulls()", {"sales": make(SALES)})
    assert "amount" in model.prompt(0)
    assert [attempt.passed for attempt in run.attempts] == [False, True]
    assert (type(run.outputs["clean"]), len(run.outputs["clean"])) == (type(make(SALES)), 2)
    assert {warning.kind for warning in run.warnings} == {"weak-tests"}


class Shop(pydantic.BaseModel):
    size: int


@pytest.mark.parametrize("verifier", [Shop, Shop.model_json_schema()], ids=["pydantic", "schema"])
def test_a_document_is_held_to_its_schema(verifier, endpoint):
    endpoint.says(Reply('{"size": "big"}'), Reply('{"size": 3}'))
    run = agentnb.produce("Describe a shop.", verifier)
    assert [attempt.passed for attempt in run.attempts] == [False, True]


@pytest.mark.heavy
def test_the_server_extension_answers(scripted_server, tmp_path):
    extension = "--ServerApp.jpserver_extensions=agentnb.server=True"
    variables = variables_for(scripted_server, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:  # an old server does not say which port it took
        port = free.getsockname()[1]
    server = Server(tmp_path / "home", tmp_path, variables, extension, app="jupyter_server", port=port)
    with closing(server):
        assert server.request("GET", "agentnb/sandboxes")[0] == 200


@pytest.mark.parametrize(("library", "version"), [(pd, "2.0.3"), (pl, "1.1.0"), (pl, "0.20.31")])
def test_an_older_table_library_is_named_with_the_command_that_mends_it(library, version, model, monkeypatch):
    monkeypatch.setattr(library, "__version__", version)
    advice = f'{version} is too old.*pip install "{library.__name__}>='
    with pytest.raises(AgentError, match=advice):
        agentnb.solve("Count `sales`.", "assert rows == 3", {"sales": library.DataFrame(SALES)})
    assert not model.requests
    model.says(f"import {library.__name__}\nrows = 3")
    with pytest.raises(AgentError, match=advice):
        agentnb.solve("Count.", "assert rows == 3")
    assert f"{version} is too old" in notebooks.agentnb("doctor").stdout


def test_an_older_polars_does_not_stop_a_task_that_has_no_use_for_it(model, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.1.0")
    model.says("rows = 3")
    assert agentnb.solve("Count.", "assert rows == 3", audit=False).status == "passed"


def test_spyder_gets_plain_text(kernel, model):
    kernel.ok(
        "shell = get_ipython()\n"
        "shell.__class__ = type('Shell', (type(shell),), {'__module__': 'spyder_kernels.console.shell'})"
    )
    model.says("total = 6")
    executed = kernel.ok("%%agent --no-audit\nMake `total`.\n---\nassert total == 6")
    assert "Passed 1 check" in executed.printed
    assert not executed.contents("update_display_data")
