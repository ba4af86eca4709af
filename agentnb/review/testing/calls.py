"""Rewrite tests so that a watcher sees what their calls, and the operators of their asserts, are given."""

import ast
import builtins
from collections.abc import Iterable, Set

from agentnb.checks.expectation import Expectation

WATCHER = "__watch__"  # `f(x)` becomes `__watch__(f, x)()`, so that `f` is still called from the test's frame
_LOOPS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


def with_watched_calls(module: ast.Module, tests: ast.Module) -> ast.Module:
    """`module` is a statement of the tests. pytest has rewritten it, so its messages stay as they are."""
    nodes = list(ast.walk(tests))
    asserts = _lines_of(node for node in nodes if isinstance(node, ast.Assert))
    simple = (node for node in nodes if isinstance(node, ast.Expr | ast.Assert | ast.Assign | ast.Return))
    chains = _lines_of(node for node in simple if any(map(_is_a_later_link, ast.walk(node))))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    _Watched(asserts, chains, own | vars(builtins).keys()).visit(module)
    return module


def _lines_of(statements: Iterable[ast.stmt]) -> set[int]:
    return {line for node in statements for line in range(node.lineno, (node.end_lineno or 0) + 1)}


def _is_a_later_link(node: ast.AST) -> bool:
    """Each check of `expect` reads from its caller's bytecode whether another follows, so that must stay."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Attribute(attr=first) | ast.Name(first)), second)):
            return (first == "expect" or hasattr(Expectation, first)) and hasattr(Expectation, second)
    return False


class _Watched(ast.NodeTransformer):
    """It leaves alone what a test's own arithmetic is made of, which may run millions of times."""

    def __init__(self, asserts: Set[int], chains: Set[int], unwatched: Set[str]) -> None:
        self._asserts, self._chains, self._unwatched = asserts, chains, unwatched

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and node.lineno in self._chains:
            return node
        match node:  # by which pytest words a failure
            case ast.Call(ast.Attribute(ast.Name("@pytest_ar"))):
                return node
            case ast.Compare(comparators=[ast.Call(ast.Attribute(ast.Name("@py_builtins")))]):
                return node
        inner = _Watched(set(), self._chains, self._unwatched) if isinstance(node, _LOOPS) else self
        left, right = ast.Name("left", ast.Load()), ast.Name("right", ast.Load())
        match node := inner.generic_visit(node):
            case ast.Call(ast.Name(name)) if name in self._unwatched:
                return node
            case ast.Call(function, arguments, keywords) if arguments or keywords:
                watch = _watch([function, *arguments], keywords)
            case ast.BinOp(first, operator, second) if node.lineno in self._asserts:
                watch = _watch([_function_of(ast.BinOp(left, operator, right)), first, second], [])
            case ast.Compare(first, [comparison], [second]) if node.lineno in self._asserts:
                watch = _watch([_function_of(ast.Compare(left, [comparison], [right])), first, second], [])
            case _:
                return node
        for new in ast.walk(call := ast.Call(watch, [], [])):
            if not hasattr(new, "lineno"):
                ast.copy_location(new, node)
        return call


def _watch(arguments: list[ast.expr], keywords: list[ast.keyword]) -> ast.expr:
    return ast.Call(ast.Name(WATCHER, ast.Load()), arguments, keywords)


def _function_of(operation: ast.expr) -> ast.expr:
    return ast.Lambda(
        ast.arguments([], [ast.arg("left"), ast.arg("right")], None, [], [], None, []), operation
    )
