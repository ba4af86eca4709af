"""The lines of some code that its results can depend on. Others neither raise a doubt nor settle one."""

import ast
from collections.abc import Collection

from agentnb.cell.syntax import bound_names, changed_names, mentioned_names


def idle_lines(tree: ast.Module, outputs: Collection[str]) -> set[int]:
    """With no `outputs`, all that the code shows or sets is a result."""
    needed, idle = set(outputs), set[int]()
    for statement in reversed(tree.body) if outputs else ():
        if _is_idle(statement, needed):
            idle.update(range(statement.lineno, (statement.end_lineno or 0) + 1))
        else:
            needed |= mentioned_names(statement)
    shared = {statement.lineno for statement in tree.body if not _is_idle(statement, needed)}  # after a `;`
    return idle - shared


def _is_idle(statement: ast.stmt, needed: set[str]) -> bool:
    if changed_names(statement) or not needed.isdisjoint(bound_names(statement)):
        return False
    called = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    has_effects = any(isinstance(function, ast.Name) and function.id not in _HARMLESS for function in called)
    return isinstance(statement, ast.Assign | ast.Expr | ast.Assert) and not has_effects


_HARMLESS = {"print", "display", "len", "list", "set", "sorted", "str", "int", "float", "round", "sum"}
