"""Rewrite tests so that a watcher sees what each call and operator is given."""

import ast

WATCHER = "__watch__"  # `f(x)` becomes `__watch__(f, x)()`, so that `f` is still called from the test's frame


def with_watched_calls(module: ast.Module) -> ast.Module:
    """Use it after pytest has rewritten the asserts, whose messages then stay as they are."""
    _Watched().visit(module)
    return module


class _Watched(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.pattern):  # which may hold only literals
            return node
        left, right = ast.Name("left", ast.Load()), ast.Name("right", ast.Load())
        match node := self.generic_visit(node):
            case ast.Call(function, arguments, keywords) if arguments or keywords:
                watch = _watch([function, *arguments], keywords)
            case ast.BinOp(first, operator, second):
                watch = _watch([_function_of(ast.BinOp(left, operator, right)), first, second], [])
            case ast.Compare(first, [comparison], [second]):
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
