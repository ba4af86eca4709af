"""The statements that a step's results can depend on. Others neither raise a doubt nor settle one."""

import ast
from collections.abc import Collection

from agentnb.cell.syntax import bound_names, changed_names, mentioned_names
from agentnb.cell.task import words
from agentnb.record import ANSWER

_HARMLESS = {
    "print",
    "display",
    "repr",
    "len",
    "list",
    "set",
    "sorted",
    "str",
    "int",
    "float",
    "round",
    "sum",
}


def live_statements(tree: ast.Module, results: Collection[str]) -> list[ast.stmt]:
    """With ANSWER among the results, so is all that the code shows or writes."""
    needed, live = set(results), list[ast.stmt]()
    for statement in reversed(tree.body):
        if not _is_idle(statement, needed):
            live.append(statement)
            needed |= mentioned_names(statement) | words_in([statement])
    return live


def words_in(statements: Collection[ast.stmt]) -> set[str]:
    """Those of their attributes and their text, by which code names a column, or a table in a query."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    texts = (getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes)
    return {word for text in texts if isinstance(text, str) for word in words(text)}


def _is_idle(statement: ast.stmt, needed: set[str]) -> bool:
    if changed_names(statement) or not needed.isdisjoint(bound_names(statement)):
        return False
    called = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    if any(isinstance(function, ast.Name) and function.id not in _HARMLESS for function in called):
        return False
    is_shown = isinstance(statement, ast.Expr) and ANSWER in needed
    return isinstance(statement, ast.Assign | ast.Expr | ast.Assert) and not is_shown
