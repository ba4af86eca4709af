"""Conditions whose grouping was left to the precedence of their operators."""

import ast
from collections.abc import Iterator

from agentnb.protocol.observations import Observation


def left_to_precedence(tree: ast.AST, line: int = 0) -> Iterator[Observation]:
    """Find each `a & b | c`. With a line, the tree is of a query there, which has `and` and `or` instead.

    It reads as it runs if every alternative has an `&`, or if that joins two bounds of one column.
    """
    both, either = (ast.And, ast.Or) if line else (ast.BitAnd, ast.BitOr)
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.expr)):
        alternatives = _operands(node, either)
        joint = [each for each in alternatives if _operands(each, both)]
        if len(joint) == len(alternatives) or any(_operands(each, either) for each in alternatives):
            continue
        bare = (each for each in joint if _start(each) == _start(node) or _end(each) == _end(node))
        if any(len(set(map(_tested, _operands(each, both)))) > 1 for each in bare):
            yield Observation("precedence", line or node.lineno)


def _operands(node: ast.AST, operator: type) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, operator):
        return [node.left, node.right]
    return node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, operator) else []


def _tested(test: ast.expr) -> str:
    return ast.unparse(test.left if isinstance(test, ast.Compare) else test)


def _start(node: ast.expr) -> tuple[int, int]:
    """Brackets around an operand lie outside it, and inside the whole."""
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> tuple[int | None, int | None]:
    return node.end_lineno, node.end_col_offset
