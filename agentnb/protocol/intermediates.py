"""Where a step's tables are taken on their way to its result: just before they lose their rows."""

import ast

MOST_TABLES, MOST_CELLS = 8, 10_000_000  # in all
GROUPING = {"groupby", "group_by", "group_by_dynamic", "resample", "pivot_table", "pivot"}
_REDUCING = {"value_counts", "agg", "sum", "mean", "median", "std", "min", "max", "quantile", "describe"}
_WATCHED = {*GROUPING, *_REDUCING, "dropna", "drop_nulls", "dt", "select"}


def watched(tree: ast.AST) -> list[tuple[str, ast.Attribute | ast.Subscript]]:
    """List each method with its table's place, such as `orders.groupby`, if the code aggregates at all."""
    found: list[tuple[str, ast.Attribute | ast.Subscript]] = []
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(_, method) if method in _WATCHED:
                found.append((method, node))
            case ast.Call(ast.Attribute(_, "groupby"), [ast.Subscript() | ast.Attribute() as key]):
                found.append(("groupby", key))  # a series is grouped by a column of the table behind it
    return found if any(method in GROUPING | _REDUCING for method, _ in found) else []
