"""`expect(table)`: chainable checks that treat pandas, polars and pyarrow alike."""

from agentnb.checks.expectation import expect
from agentnb.checks.problems import ExpectationFailed, Problem

__all__ = ["ExpectationFailed", "Problem", "expect"]
