"""`expect(table)`: chainable checks that treat pandas, polars, pyarrow, DuckDB and Spark alike."""

from agentnb.checks.expectation import expect
from agentnb.checks.problems import ExpectationFailed, ExpectationWarning, Problem

__all__ = ["ExpectationFailed", "ExpectationWarning", "Problem", "expect"]
