"""Where a step's tables are taken on their way to its result: just before they lose their rows."""

import ast

MOST_TABLES, MOST_CELLS = 8, 10_000_000  # in all
GROUPING = {"groupby", "group_by", "group_by_dynamic", "resample", "pivot_table", "pivot"}
_REDUCING = {"value_counts", "agg", "sum", "mean", "median", "std", "min", "max", "quantile", "describe"}
_WATCHED = {*GROUPING, *_REDUCING, "dropna", "drop_nulls", "dt", "select"}


def watched(tree: ast.AST) -> list[ast.Attribute]:
    """List the places, such as `orders.groupby`. None counts unless the code aggregates."""
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr in _WATCHED]
    return found if any(node.attr in GROUPING | _REDUCING for node in found) else []
