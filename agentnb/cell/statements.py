"""What a statement of the tests is: a test, a check, or a step that only prepares or shows something."""

import ast
import re
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# Bare calls that prepare, show or compute something. Any other, such as `schema.validate(df)`, is a check.
_STEPS = {
    *("print", "display", "head", "tail", "info", "describe", "show", "draw", "close", "use", "set_option"),
    *("seed", "default_rng", "filterwarnings", "simplefilter", "sleep", "mkdir", "pprint", "testmod"),
    *("append", "extend", "update", "add", "sort", "insert", "pop", "remove", "setdefault"),
    *("len", "type", "repr", "str", "list", "sorted", "sum", "min", "max", "mean", "abs", "round"),
}
_TABLE_METHODS = {
    *("sort_values", "sort_index", "sort_by", "reset_index", "set_index", "rename", "assign", "copy"),
    *("drop", "dropna", "drop_nulls", "drop_duplicates", "fillna", "fill_null", "with_columns", "sample"),
    *("query", "filter", "select", "merge", "concat", "groupby", "group_by", "agg", "pivot_table", "melt"),
    *("value_counts", "unique", "nunique", "null_count", "median", "std", "tolist", "to_list", "to_csv"),
    *("plot", "hist", "savefig"),
}
_CHECKING_NAME = re.compile(r"assert|valid|check|verif|raises|warns|deprecated_call", re.I)
_HOOK = re.compile(r"(async)?(set_?up|tear_?down)|runtest|pytest_", re.I)
_STARTS_TESTS = re.compile(r"(unittest|pytest)\.main|ipytest\.run|.*TextTestRunner\(.*\)\.run")


def is_test(statement: ast.stmt) -> bool:
    """Whether pytest looks for tests in this definition."""
    if isinstance(statement, ast.ClassDef):
        holds_tests = any(map(is_test, statement.body))
        if statement.name.startswith("Test"):
            return holds_tests or bool(statement.bases)
        bases = [name_of(base) for base in statement.bases]
        return any(base.endswith("TestCase") for base in bases) or (holds_tests and bool(bases))
    return isinstance(statement, Function) and statement.name.startswith("test") and not is_fixture(statement)


def is_fixture(definition: Definition) -> bool:
    return any(name_of(decorator) == "fixture" for decorator in definition.decorator_list)


def is_for_pytest(definition: Definition) -> bool:
    """Whether pytest may use it though nothing names it. A class can inherit its tests."""
    inherits = isinstance(definition, ast.ClassDef) and bool(definition.bases)
    return is_test(definition) or is_fixture(definition) or inherits or bool(_HOOK.match(definition.name))


def is_check(statement: ast.stmt) -> bool:
    """Whether it is or holds a test, or anything else that is there to fail on a wrong result."""
    return any(
        is_test(inner) or is_assertion(inner) or is_checking_call(inner) for inner in in_scope(statement)
    )


def is_assertion(statement: ast.stmt) -> bool:
    """Whether reaching it checks something. In `if wrong: raise ...`, that is the `if`."""
    match statement:
        case ast.Assert(test=test):
            return _always_fails(statement) or any(isinstance(node, ast.Name) for node in ast.walk(test))
        case ast.With(items=items):
            return any(_CHECKING_NAME.search(name_of(item.context_expr)) for item in items)
        case ast.For(orelse=branch) | ast.While(orelse=branch):
            return any(map(_always_fails, branch))
        case ast.If() | ast.Try() | ast.Match():
            return any(map(_always_fails, children(statement)))
    return False


def _always_fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Expr(value=ast.Call() as call):
            return name_of(call) == "fail"
    return isinstance(statement, ast.Raise) and not starts_tests(statement)


def is_checking_call(statement: ast.stmt) -> bool:
    """Whether it is a bare call that may fail by raising or by returning False."""
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return may_check(call) and not starts_tests(statement) and not _only_warns(call)
    return False


def _only_warns(chain: ast.expr) -> bool:
    """Whether it is a chain of `expect` with no rule ahead of its `warn()`."""
    rules = []
    while isinstance(chain, ast.Call) and isinstance(chain.func, ast.Attribute) and is_expectation(chain):
        rules.append(chain.func.attr)
        chain = chain.func.value
    return [rule for rule in rules if rule != "where"][-1:] == ["warn"]


def may_check(call: ast.Call) -> bool:
    if says_it_checks(call):
        return True
    steps = _STEPS | _TABLE_METHODS if isinstance(call.func, ast.Attribute) else _STEPS
    return name_of(call) not in steps and all(word.arg != "inplace" for word in call.keywords)


def says_it_checks(call: ast.Call) -> bool:
    """Whether its name or a keyword says so, as in `a.merge(b, validate="1:1")`."""
    names = [name_of(call), *(word.arg or "" for word in call.keywords)]
    return is_expectation(call) or any(map(_CHECKING_NAME.search, names))


def is_expectation(value: ast.expr) -> bool:
    match value:
        case ast.Call(func=ast.Name(id="expect")):
            return True
        case ast.Call(func=ast.Attribute(value=chain)):
            return is_expectation(chain)
    return False


def starts_tests(statement: ast.stmt) -> bool:
    """Whether it is a line such as `unittest.main()`, whose work our own runner does."""
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return isinstance(statement, ast.Expr | ast.Raise) and any(
        name_of(call) in ("main", "run") and _STARTS_TESTS.fullmatch(ast.unparse(call.func)) for call in calls
    )


def expects_an_error(statement: ast.stmt) -> bool:
    """Whether the lines in it may be there for what they raise, and not for their value."""
    return isinstance(statement, ast.Try) or (isinstance(statement, ast.With) and is_assertion(statement))


def name_of(value: ast.expr) -> str:
    """The last name in `a.b` or `a.b(c)`."""
    named = value.func if isinstance(value, ast.Call) else value
    return str(getattr(named, "attr", None) or getattr(named, "id", ""))


def root_of(node: ast.expr) -> str:
    """The variable that a chain starts from: `out` in `out["a"].round()` and in `expect(out).rows(3)`."""
    match node:
        case ast.Call(ast.Name("expect"), [inner, *_]):
            return root_of(inner)
        case ast.Call(inner) | ast.Attribute(inner) | ast.Subscript(inner):
            return root_of(inner)
    return node.id if isinstance(node, ast.Name) else ""


def children(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements one level inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from children(child)


def in_scope(*statements: ast.stmt) -> Iterator[ast.stmt]:
    """These statements and those inside them, but not those inside a function or a class."""
    for statement in statements:
        yield statement
        if not isinstance(statement, Definition):
            yield from in_scope(*children(statement))


def definitions(*statements: ast.stmt) -> list[Definition]:
    return [inner for inner in in_scope(*statements) if isinstance(inner, Definition)]
