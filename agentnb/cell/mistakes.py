"""Lines that were meant to check something, and would never fail or never run."""

import ast
import re
from collections.abc import Iterator

from agentnb.cell.statements import (
    Definition,
    children,
    definitions,
    expects_an_error,
    in_scope,
    is_assertion,
    is_expectation,
    is_for_pytest,
    is_test,
    name_of,
)

Mistake = tuple[int, str]  # the line, and what is wrong with it

_FIXTURES = {
    *("tmp_path", "tmp_path_factory", "tmpdir", "capsys", "capsysbinary", "capfd", "capfdbinary"),
    *("monkeypatch", "recwarn", "request", "subtests", "caplog"),
}
_PREDICATES = {
    *("isinstance", "issubclass", "hasattr", "callable", "all", "any", "equals", "issubset", "issuperset"),
    *("allclose", "isclose", "array_equal", "array_equiv", "isdisjoint", "startswith", "endswith"),
}


def mistakes(tree: ast.Module) -> Iterator[Mistake]:
    yield from _that_cannot_fail(tree)
    yield from _that_never_run(tree)
    for node in ast.walk(tree):
        if problem := _cannot_run(node, tree):
            yield getattr(node, "lineno", 1), problem


def _that_cannot_fail(parent: ast.AST, may_raise: bool = False) -> Iterator[Mistake]:
    for statement in children(parent):
        if problem := _cannot_fail(statement) or (not may_raise and _forgotten_assert(statement)):
            yield statement.lineno, problem
        yield from _that_cannot_fail(statement, may_raise or expects_an_error(statement))


def _cannot_fail(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assert(test=test):
            return _always_true(test)
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="assertTrue"), args=[test, *_])):
            return _always_true(test)
        case ast.ImportFrom(names=[ast.alias(name="*")]):
            return "with `import *` the tests' names cannot be told from the results'. Import each by name"
        case ast.Expr(value=ast.UnaryOp(op=ast.USub())) if not statement.col_offset:
            return "this is neither a check nor a rule. The rules are `---` and `--- hidden`"
        case ast.Expr(value=ast.Call(func=ast.Name(id="expect"))):
            return "`expect(...)` alone always passes. Add a rule such as `.rows(3)`"
        case ast.Expr(value=ast.Call() as call) if is_expectation(call) and name_of(call) in (
            "where",
            "warn",
        ):
            return f"`{name_of(call)}` applies to the rules after it. Add one"
        case ast.Expr(value=ast.Attribute(value=chain, attr=rule)) if is_expectation(chain):
            return f"this rule is never applied. Call it: `.{rule}()`"
        case ast.Expr(value=ast.Call(args=[_]) as call) if name_of(call) in ("raises", "assertRaises"):
            return "this calls nothing that could raise. Put it in a `with`, above the line that should"
        case ast.Expr(value=ast.Call() as call) if name_of(call) == "approx":
            return "this compares nothing. Write `assert result == approx(expected)`"
        case ast.FunctionDef(body=body) if is_test(statement) and any(map(_returns_verdict, in_scope(*body))):
            return "a test that returns its verdict always passes. Use `assert` instead of `return`"
        case ast.AsyncFunctionDef() if is_test(statement):
            return "an `async` test never runs. Make it a plain `def` that calls `asyncio.run`"
        case ast.Try() | ast.With() if _swallows_failures(statement):
            return "this catches the failure of its own check, so it always passes. Let the check raise"
    return None


def _always_true(test: ast.expr) -> str | None:
    """What is wrong with a condition that was meant to check something. `assert True` was not."""
    match test:
        case ast.Tuple(elts=[_, *_]):
            return "this asserts a tuple, which is always true. Remove the outer brackets"
        case ast.Constant(value=str(text)) if text:
            return "this text is always true. Assert something about the result, without quotes"
        case ast.GeneratorExp() | ast.Lambda() | ast.JoinedStr() | ast.List([_, *_]) | ast.Set():
            return "this is always true. Assert a comparison, or wrap it in `all(...)`"
        case ast.Call(func=ast.Name(id="map" | "filter" | "zip")):
            return "an iterator is always true. Wrap it in `all(...)` or `any(...)`"
        case ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.DictComp(value=item) if _is_verdict(item):
            return "this is always true unless it is empty, even if it holds False. Wrap it in `all(...)`"
        case ast.Call(ast.Name("all" | "any"), [ast.GeneratorExp(elt=item) | ast.ListComp(elt=item)]):
            return _always_true(item)
        case ast.Attribute(attr=method) if method in ("all", "any", "equals"):
            return f"a method is always true. Call it: `.{method}()`"
        case ast.Call(func=ast.Name(id="expect")):
            return "`expect(...)` alone always passes. Add a rule such as `.rows(3)`"
        case ast.Attribute(value=chain, attr=rule) if is_expectation(chain):
            return f"this rule is never applied. Call it: `.{rule}()`"
        case ast.BoolOp(ast.Or(), values) if any(isinstance(v, ast.Constant) and v.value for v in values):
            return "one side of this `or` is always true. To allow several values, write `x in (1, 2)`"
        case ast.BoolOp(values=values):
            return next(filter(None, map(_always_true, values)), None)
    return None


def _forgotten_assert(statement: ast.stmt) -> str | None:
    match statement:
        case (
            ast.For(body=[*_, ast.Expr(value=value)]) | ast.FunctionDef(body=[*_, ast.Expr(value=value)])
        ) if _is_condition(value):
            return "its last line checks nothing. Put `assert` before that"
        case ast.Expr(value=value) if _is_condition(value):
            return "this comparison checks nothing. Put `assert` before it"
        case ast.Expr(value=value) if _is_verdict(value):
            return "this gives True or False, and nothing looks at it. Put `assert` before it"
        case ast.Expr(ast.ListComp(elt=item) | ast.GeneratorExp(elt=item)) if _is_verdict(item):
            return "nothing looks at these comparisons. Write `assert all(...)`"
    return None


def _is_condition(value: ast.expr) -> bool:
    match value:
        case ast.Attribute(attr=name):
            return name.startswith(("is_", "has", "empty"))
        case ast.BoolOp(values=[*_, ast.Call() as last]):  # `ok or pytest.fail()` does check
            return name_of(last) != "fail"
        case ast.Tuple(elts=[first, *_]):  # a comparison and its message
            return _is_verdict(first)
    return isinstance(value, ast.Compare | ast.BoolOp) or isinstance(getattr(value, "op", None), ast.Not)


def _is_verdict(value: ast.expr) -> bool:
    is_predicate = isinstance(value, ast.Call) and name_of(value) in _PREDICATES
    return _is_condition(value) or (is_predicate and not is_expectation(value))


def _returns_verdict(statement: ast.stmt) -> bool:
    match statement:
        case ast.Return(value=ast.Constant(value=value)):
            return value is False
        case ast.Return(value=ast.expr() as value):
            return _is_verdict(value)
    return False


def _swallows_failures(statement: ast.Try | ast.With) -> bool:
    if isinstance(statement, ast.With):
        managers = [item.context_expr for item in statement.items]
        swallows = any(name_of(manager) == "suppress" and _names_a_failure(manager) for manager in managers)
    else:
        handler = next((h for h in statement.handlers if not h.type or _names_a_failure(h.type)), None)
        swallows = bool(handler and all(map(_only_shows, handler.body)) and not statement.orelse)
    return swallows and _asserts(statement.body)


def _names_a_failure(caught: ast.expr) -> bool:
    return bool(re.search(r"\b(AssertionError|(Base)?Exception)\b", ast.unparse(caught)))


def _only_shows(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=value):
            return name_of(value) in ("print", "print_exc", "display", "")
    return isinstance(statement, ast.Pass | ast.Continue)


def _asserts(body: list[ast.stmt]) -> bool:
    calls = [s.value for s in in_scope(*body) if isinstance(s, ast.Expr)]
    return any(isinstance(s, ast.Assert) and is_assertion(s) for s in in_scope(*body)) or any(
        name_of(call).startswith("assert") or is_expectation(call) for call in calls
    )


def _that_never_run(tree: ast.Module) -> Iterator[Mistake]:
    used = {name_of(node) for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)}
    for parent in ast.walk(tree):
        for body in (getattr(parent, "body", None), getattr(parent, "orelse", None)):
            defined = [s for s in body if isinstance(s, Definition)] if isinstance(body, list) else []
            last = {definition.name: definition for definition in defined}
            for definition in defined:
                if is_test(definition) and last[definition.name] is not definition:
                    yield definition.lineno, "a later test has this name too. Rename one"
                elif definition.name not in used and (problem := _not_collected(definition, parent)):
                    yield definition.lineno, problem


def _not_collected(definition: Definition, parent: ast.AST) -> str | None:
    """Why pytest passes over a definition that the tests never use by name either."""
    if is_test(definition) and isinstance(parent, ast.For | ast.While):
        return (
            "each turn of the loop replaces this test, so only the last runs. Use `pytest.mark.parametrize`"
        )
    if is_test(definition) and isinstance(parent, ast.FunctionDef):
        return "a test inside a function never runs. Move it out"
    if isinstance(definition, ast.ClassDef):
        methods = definitions(*definition.body)
        if definition.bases or not any(is_test(method) and _asserts(method.body) for method in methods):
            return None
        if not is_test(definition):
            return f"the tests in this class never run. Name it `Test{definition.name}`"
        if any(method.name == "__init__" for method in methods):
            return "pytest passes over a class with an `__init__`. Use `setup_method`"
        return None
    if is_for_pytest(definition) or definition.decorator_list or definition.name.startswith("__"):
        return None
    in_reach = isinstance(parent, ast.Module) or (isinstance(parent, ast.ClassDef) and is_test(parent))
    if in_reach and _asserts(definition.body):
        return f"nothing calls this, so its checks never run. Call it, or name it `test_{definition.name}`"
    return None


def _cannot_run(node: ast.AST, tree: ast.Module) -> str | None:
    match node:
        case ast.Call(func=ast.Attribute(value=chain, attr=rule)) if is_expectation(chain):
            from agentnb.checks.expectation import Expectation

            rules = [name for name in vars(Expectation) if not name.startswith("_")]
            if rule not in rules:
                return f"`expect` has no rule `{rule}`. It has {', '.join(rules)}"
        case ast.FunctionDef(args=parameters, decorator_list=[]) if node in tree.body and is_test(node):
            defined = {definition.name for definition in definitions(*tree.body)}
            for parameter in parameters.args[: len(parameters.args) - len(parameters.defaults)]:
                if parameter.arg not in defined | _FIXTURES and "pytest" not in ast.unparse(tree):
                    return f"there is no fixture `{parameter.arg}`. A variable needs no parameter: remove it"
    return None
