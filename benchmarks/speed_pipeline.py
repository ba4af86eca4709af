"""What a pipeline pays: a step whose result is cached, and the watching of one that runs."""

import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
from speed_rows import faster, passing, timed, typical, within

from agentnb.protocol.run_code import RunCode
from agentnb.sandbox import uploads
from agentnb.sandbox.client import SandboxClient
from agentnb.settings import Settings
from agentnb.values.codec import encoding
from agentnb.verifiers.code import execute
from agentnb.verifiers.inline_tests import InlineTests

ROWS = 10**7
STEPS = {
    "pandas": """
import pandas as pd
paid = orders.assign(amount=pd.to_numeric(orders.amount, errors="coerce"))
paid = paid.merge(shops, on="shop", how="left")
paid = paid[paid.status == "paid"].reset_index(drop=True)
""",
    "polars": """
import polars as pl
paid = orders.with_columns(pl.col("amount").cast(pl.Float64, strict=False))
paid = paid.join(shops, on="shop", how="left")
paid = paid.filter(pl.col("status") == "paid")
""",
}
TASK = "Keep the paid `orders`, with their amount as a number and the region from `shops`, as `paid`."
TESTS = "assert 0 < len(paid) < len(orders)"


def _tables():
    random = np.random.default_rng(0)

    def drawn(values):
        return pd.Series(values).take(random.integers(len(values), size=ROWS)).array

    orders = pd.DataFrame({
        "order": np.arange(ROWS),
        "shop": random.integers(1000, size=ROWS),
        "amount": drawn([f"{cents / 100:.2f}" for cents in range(1, 50_000)]),
        "status": drawn(["paid", "paid", "paid", "open", "refunded"]),
        "placed": pd.date_range("2020", periods=ROWS, freq="s"),
    })  # fmt: skip
    shops = pd.DataFrame({"shop": np.arange(1000), "region": ["north", "east", "south", "west"] * 250})
    return {"orders": orders, "shops": shops}


def cached(model):
    """With the audit and replay on, as they are by default."""
    tables = _tables()
    model.says(STEPS["pandas"])
    step = partial(passing, TASK, TESTS, tables, audit=True, replay=True, cache=True)
    Path("result").write_bytes(encoding.encode(step().outputs["paid"]))

    def hash_and_read():
        uploads.load(tables, [], Settings.max_input)
        encoding.decode(memoryview(Path("result").read_bytes()))

    def reuse():
        """Return the time of the whole step, and that of sending the tests the result and running them."""
        testing = []

        def clocked(owner, name):
            method = getattr(owner, name)

            def call(*arguments):
                started, returned = time.perf_counter(), method(*arguments)
                testing.append(time.perf_counter() - started)
                return returned

            return patch.object(owner, name, call)

        with clocked(SandboxClient, "hold"), clocked(InlineTests, "judge"):
            started, run = time.perf_counter(), step()
        if not run.best.cached:
            raise SystemExit(f"The benchmark's own step was not cached: {run.notes}")
        return time.perf_counter() - started, sum(testing)

    floor, times = typical(hash_and_read, 5), [reuse() for _ in range(5)]
    whole, untested = median(step for step, _ in times), median(step - tests for step, tests in times)
    yield within("A cached step on 10M rows, against hashing its inputs and reading its result", whole, floor)
    yield within("The same less its tests, which always run", untested, floor, 2)
    yield faster("The whole of it against running the step", whole, typical(partial(step, cache=False), 1))


def watching(model):
    """No setting turns these off, so the job's own field is. In turns, so that any load falls on both."""
    tables = _tables()
    for library, code in STEPS.items():
        given = tables if library == "pandas" else {name: pl.from_pandas(t) for name, t in tables.items()}
        model.says(code)
        step = partial(passing, TASK, TESTS, given, memory="6GB")

        def unwatched(step=step):
            with patch.object(execute, "RunCode", lambda *a, **k: RunCode(*a, **k | {"traced": False})):
                step()

        step()
        watched, plain = zip(*((timed(step), timed(unwatched)) for _ in range(5)), strict=True)
        measure = f"A conversion, join and filter of 10M rows in {library}: with tracing and the baseline"
        yield within(f"{measure}, against without", median(watched), median(plain), 1.25)
