"""Large tables on their way into the sandbox."""

import datetime as dt
import io
import pickle
import threading
from decimal import Decimal
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
from speed_rows import Row, faster, passing, shown, timed, typical, within

from agentnb import AgentError
from agentnb.protocol.job import JobInputs
from agentnb.protocol.run_code import RunCode
from agentnb.sandbox import uploads
from agentnb.sandbox.channel import Channel
from agentnb.sandbox.client import open_sandbox
from agentnb.settings import Settings
from agentnb.state import Budget

MB = 2**20


def _table(rows):
    random = np.random.default_rng(0)
    words = pd.Series([f"word-{number}" for number in range(1000)])
    return pd.DataFrame({
        **{f"float{n}": random.random(rows) for n in range(4)},
        **{f"int{n}": random.integers(10**6, size=rows) for n in range(3)},
        "when": pd.date_range("2020", periods=rows, freq="s"),
        "text": words.take(random.integers(1000, size=rows)).array,
        "kind": pd.Categorical.from_codes(random.integers(3, size=rows), ["a", "b", "c"]),
    })  # fmt: skip


def _arrival(table):
    """From the kernel's variable to code that has used it, with no model call to hide behind."""
    settings = Settings.load()
    load = uploads.load({"table": table}, [], settings.max_input)
    job = RunCode(JobInputs({"table": load.inputs["table"].key}), "table = table.iloc[[0, -1]]", ("table",))
    with open_sandbox(settings, Budget(settings), lambda _: None, load) as sandbox:
        outcome = sandbox.attempt(lambda: sandbox.run(job))
    if not outcome.report.outputs:
        raise SystemExit(f"The table did not arrive: {outcome}")


def _first_arrival(table):
    """One cell is changed in place, so the table has to be sent."""
    table.iloc[0, 0] += 1
    _arrival(table)


def _pickling(value):
    return typical(lambda: pickle.loads(pickle.dumps(value, protocol=5)), 7)


def transfer(model):
    table = _table(10**6)
    ours, pickled = typical(lambda: _first_arrival(table), 7), _pickling(table)
    by_csv = timed(lambda: pd.read_csv(io.StringIO(table.to_csv(index=False))))
    yield within("1M x 10 table usable in the sandbox, against pickling it and back", ours, pickled, 1.5)
    yield faster("The same against CSV and back", ours, by_csv, 20)
    yield within("The same table, unchanged, in a later cell", typical(lambda: _arrival(table), 7), pickled)
    table.iloc[0, 0] += 1

    model.says("rows = 0", "rows = 1", "rows = len(table)")
    with patch.object(Channel, "put", autospec=True, side_effect=Channel.put) as put:
        run = passing("Count the `rows` of `table`.", "assert rows == len(table)", {"table": table})
    copies = put.call_count
    later = f"a later attempt takes {shown(run.attempts[-1].seconds)}"
    yield Row("Times it is sent in three attempts", later, str(copies), "1", copies == 1)


def object_cells(model):
    day = dt.date(2020, 1, 1)
    kinds = {
        "dicts": lambda n: {"id": n, "name": f"user {n}", "score": n / 7, "tags": ["a", str(n % 5)]},
        "mixed objects": lambda n: (n, f"text {n}", n / 7, None, day + dt.timedelta(n), Decimal(n), (n,))[
            n % 7
        ],
    }
    model.says("copy = table.copy()")
    for name, cell in kinds.items():
        table = pd.DataFrame({"cell": list(map(cell, range(100_000)))})
        task = f"Make a `copy` of `table`, which holds {name}."  # another step, with its own baseline
        solve = partial(passing, task, "assert len(copy) == len(table)", {"table": table})
        measure = f"A whole run on 100,000 cells of {name}, in and out, against pickling them and back"
        yield within(measure, typical(solve, 3), _pickling(table), 3)


def _extra_memory(work):
    """The most that this process grows by meanwhile."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    work()
    done.set()
    return max(sizes) - sizes[0]


def scale(model):
    small, large = _table(10**6), _table(10**7)
    ten, one = typical(lambda: _first_arrival(large), 3), typical(lambda: _first_arrival(small), 5)
    yield within("10M rows against 1M", ten, one, 12)

    def count(**settings):
        passing("Count the `rows` of `table`.", "assert rows == len(table)", {"table": large}, **settings)

    model.says("rows = len(table)")
    extra, size = _extra_memory(count), large.memory_usage(deep=True).sum()
    yield Row(
        "The kernel's extra memory in a whole run on 10M rows",
        f"{extra / MB:.0f} MB for {size / MB:.0f} MB",
        f"{extra / size:.2f} copies",
        "< 1 copy",
        extra < size,
    )

    def refused():
        with pytest.raises(AgentError, match="sample"):
            count(max_input="100MB")

    seconds = timed(refused)
    yield Row("Refusing 10M rows over `max_input`", shown(seconds), "", "< 100 ms", seconds < 0.1)
