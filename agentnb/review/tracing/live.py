"""The statements that a step's results can depend on. Others neither raise a doubt nor settle one."""

import ast
from collections.abc import Collection, Mapping

from agentnb.cell.syntax import bound_names, changed_names, imported_names, mentioned_names
from agentnb.cell.task import words
from agentnb.record import ANSWER
from agentnb.values.comparing.compare import is_table

_HARMLESS = frozenset(
    [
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
        "min",
        "max",
        "abs",
    ]
)
_LOOKS = ("head", "tail", "sample", "describe", "copy")


def live_statements(tree: ast.Module, results: Collection[str]) -> list[ast.stmt]:
    """With ANSWER among the results, so is all that the code shows or writes."""
    needed, live = set(results), list[ast.stmt]()
    for statement in reversed(tree.body):
        if not _is_idle(statement, needed):
            live.append(statement)
            needed |= mentioned_names(statement) | words_in([statement])
    return live


def made_by(tree: ast.Module) -> list[str]:
    """List the variables that the code computes or changes. With none, its result is what it shows."""
    lines = (line for line in tree.body if not isinstance(getattr(line, "value", None), ast.Constant))
    made = {name for line in lines for name in bound_names(line) | changed_names(line)}
    return sorted(made - imported_names(tree)) or [ANSWER]


def is_on_the_way(name: str, tree: ast.Module, variables: Mapping[str, object]) -> bool:
    """Say whether the code last used this variable to make another table, and not just to look at it."""
    for statement in reversed(tree.body):
        if name in (targets := bound_names(statement) | changed_names(statement)):
            return False
        called = getattr(getattr(getattr(statement, "value", None), "func", None), "attr", "")
        makes_a_table = called not in _LOOKS and any(is_table(variables.get(target)) for target in targets)
        if makes_a_table and name in mentioned_names(statement):
            return True
    return False


def words_in(statements: Collection[ast.stmt]) -> set[str]:
    """Those of their attributes and their text, by which code names a column, or a table in a query."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    texts = (getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes)
    return {word for text in texts if isinstance(text, str) for word in words(text)}


def _is_idle(statement: ast.stmt, needed: set[str]) -> bool:
    if changed_names(statement) or not needed.isdisjoint(bound_names(statement)):
        return False
    if not isinstance(statement, ast.Assign | ast.Expr | ast.Assert | ast.If):
        return False
    called = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    if any(isinstance(function, ast.Name) and function.id not in _HARMLESS for function in called):
        return False
    return ANSWER not in needed or not any(isinstance(node, ast.Expr) for node in ast.walk(statement))
