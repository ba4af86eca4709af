"""Counting the checks that really run, so that a loop over nothing is not taken for a pass."""

import ast
from collections.abc import Collection

import numpy as np

from agentnb.cell.rewrite import wrap_verdicts
from agentnb.cell.statements import (
    in_scope,
    is_assertion,
    is_check,
    is_checking_call,
    is_test,
    may_check,
    name_of,
    root_of,
    says_it_checks,
)
from agentnb.values.comparing.compare import is_data

COUNTER = "__checks__"  # what the tests call their CheckCounter
_APPLY_A_FUNCTION = ("pipe", "apply", "map", "map_elements")


class CheckCounter:
    def __init__(self) -> None:
        self.count = 0

    def reached(self) -> None:
        self.count += 1

    def called_on(self, owner: object) -> None:
        """A method of a table or a list computes something. That of a schema may check something."""
        self.count += not is_data(owner)

    def not_false(self, value: object) -> None:
        if isinstance(value, bool) or str(getattr(value, "dtype", "")).lower() in ("bool", "boolean"):
            self.count += 1
            if not np.asarray(value, dtype=bool).all():
                raise AssertionError("it returned False")


def asserting_helpers(tree: ast.Module) -> set[str]:
    """The functions whose call is no check in itself, since the assertions in them are counted."""
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return {f.name for f in functions if any(isinstance(line, ast.Assert) for line in in_scope(*f.body))}


def counted(statement: ast.stmt, helpers: Collection[str]) -> ast.Module:
    """A top-level statement with a call to the counter ahead of each check in it."""
    marks = {node: _mark(node, helpers) for node in ast.walk(statement) if isinstance(node, ast.stmt)}
    for test in list(marks):
        if isinstance(test, ast.FunctionDef) and is_test(test) and not any(map(is_check, test.body)):
            # All that such a test checks is that its calls do not raise.
            marks |= {line: _counter("reached") for line in in_scope(*test.body) if _calls_something(line)}
    wrap_verdicts(statement, lambda call: _counter("not_false", call))

    class Mark(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
            self.generic_visit(node)
            mark = marks.get(node) if isinstance(node, ast.stmt) else None
            return [ast.copy_location(ast.Expr(mark), node), node] if mark else node

    module = ast.Module([statement], [])
    Mark().visit(module)
    return ast.fix_missing_locations(module)


def _mark(statement: ast.stmt, helpers: Collection[str]) -> ast.Call | None:
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Name(id=name))) if is_checking_call(statement):
            return None if name in helpers else _counter("reached")
        case ast.Expr(value=ast.Call() as call) if is_checking_call(statement):
            if says_it_checks(call) or name_of(call) in _APPLY_A_FUNCTION or not (owner := root_of(call)):
                return _counter("reached")
            return _counter("called_on", ast.Name(owner, ast.Load()))
    return _counter("reached") if is_assertion(statement) else None


def _calls_something(statement: ast.stmt) -> bool:
    parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem))
    calls = (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call))
    return any(map(may_check, calls))


def _counter(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(COUNTER, ast.Load()), method, ast.Load()), list(arguments), [])
