"""Tests that state a result's exact number of rows or of nulls show that the user has seen and meant it."""

import ast
from collections.abc import Iterator

from agentnb.cell.suite import Suite

_COUNTS_NULLS = {"isna", "isnull", "is_null", "notna", "notnull", "is_not_null", "null_count", "count"}
_COMPARES_ALL = {"equals", "assert_frame_equal", "assert_series_equal"}


def pins_rows(suite: Suite, result: str) -> bool:
    lengths = {
        form.format(result) for form in ("len({})", "{}.shape", "{}.shape[0]", "{}.height", "len({}.index)")
    }
    is_stated = any(ast.unparse(side) in lengths for side in _sides_of_equations(suite))
    return is_stated or _is_given_to(suite, result, {"rows", *_COMPARES_ALL})


def pins_nulls(suite: Suite, result: str, label: str) -> bool:
    """A series has no label."""
    parts = map(_parts, _sides_of_equations(suite))
    is_stated = any({result, label or result} <= each and each & _COUNTS_NULLS for each in parts)
    return is_stated or _is_given_to(suite, result, _COMPARES_ALL)


def _nodes(suite: Suite) -> Iterator[ast.AST]:
    return (node for statement in suite.statements for node in ast.walk(statement))


def _sides_of_equations(suite: Suite) -> Iterator[ast.expr]:
    for node in _nodes(suite):
        if isinstance(node, ast.Compare) and all(isinstance(op, ast.Eq) for op in node.ops):
            yield from (node.left, *node.comparators)


def _is_given_to(suite: Suite, result: str, checks: set[str]) -> bool:
    """Say whether one of these checks takes the whole result, and an exact value."""
    for node in _nodes(suite):
        if isinstance(node, ast.Call) and node.args and _parts(node.func, deep=False) & checks:
            subject = node.func
            while isinstance(subject, ast.Attribute) and subject.attr not in ("where", "warn"):
                subject = subject.value
                if isinstance(subject, ast.Call) and isinstance(subject.func, ast.Attribute):
                    subject = subject.func
            whole = {result, f"expect({result})"}
            is_argument = "rows" not in _parts(node.func, deep=False) and result in map(
                ast.unparse, node.args
            )
            if ast.unparse(subject) in whole or is_argument:
                return True
    return False


def _parts(node: ast.AST, deep: bool = True) -> set[object]:
    """Its names, attributes and constants."""
    nodes = ast.walk(node) if deep else [node]
    return {getattr(n, "id", None) or getattr(n, "attr", None) or getattr(n, "value", None) for n in nodes}
