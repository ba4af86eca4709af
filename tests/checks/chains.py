"""Run checks that are written as text, as one chain."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import pyarrow as pa

from agentnb.checks import ExpectationFailed, expect

NAN, INF = float("nan"), float("inf")
NAMES = {"expect": expect, "dt": dt, "pa": pa, "pd": pd, "Decimal": Decimal, "INF": INF}


def problems(table, *calls, **names):
    """Run the calls as one chain."""
    try:
        exec(".".join(["expect(t)", *calls]), {**NAMES, "t": table, **names})
    except ExpectationFailed as failed:
        return failed.problems
    return []


def agree(table, cases, **names):
    """Each call passes if its value is 0, and otherwise fails with that many offending, or with None."""
    found = problems(table, *cases, **names)
    failing = [(call.partition("(")[0], offending) for call, offending in cases.items() if offending != 0]
    assert [(problem.rule, problem.counts.get("offending")) for problem in found] == failing, found
    return "\n".join(problem.text for problem in found)
