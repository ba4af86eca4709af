"""Conditions whose grouping was left to the precedence of their operators."""

import ast
from collections.abc import Iterator

from agentnb.protocol.observations import Observation


def left_to_precedence(tree: ast.AST, line: int = 0) -> Iterator[Observation]:
    """Find each `a & b | c`, as in a query too. Where all alternatives have an `&`, it reads as it runs."""
    for node in ast.walk(tree):
        if (alternatives := _operands(node, ast.BitOr, ast.Or)) and isinstance(node, ast.expr):
            joint = [each for each in alternatives if _operands(each, ast.BitAnd, ast.And)]
            is_a_chain = any(_operands(each, ast.BitOr, ast.Or) for each in alternatives)
            is_bare = any(_start(each) == _start(node) or _end(each) == _end(node) for each in joint)
            if is_bare and len(joint) < len(alternatives) and not is_a_chain:
                yield Observation("precedence", line or node.lineno)


def _operands(node: ast.AST, *operators: type) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        return [node.left, node.right]
    return node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, operators) else []


def _start(node: ast.expr) -> tuple[int, int]:
    """Brackets around an operand lie outside it, and inside the whole."""
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> tuple[int | None, int | None]:
    return node.end_lineno, node.end_col_offset
