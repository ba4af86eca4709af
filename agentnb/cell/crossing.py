"""Which tests can be seen to need the code's objects in their own process, where no stand-in will do."""

import ast
import builtins

from agentnb.cell.suite import Suite

_NEEDS = {
    "patch what the code uses": "monkeypatch mock mocker environ chdir freeze_time",
    "capture its logging": "caplog assertLogs assertNoLogs",
    "look inside its objects": "inspect dataclasses is_dataclass asdict astuple",
    "look inside its functions or classes": "__code__ __class__ __wrapped__ __mro__",
    "look inside its exceptions": "__cause__ __context__ ValidationError",
    "measure its memory": "tracemalloc getsizeof",
    "await it": "asyncio anyio",
    "read its current figure": "gca gcf get_fignums",
}
_SEEDS = ("seed", "manual_seed")


def why_beside(suite: Suite) -> str:
    """Return the reason, as it would follow "they"; nothing if there is none."""
    nodes = suite.nodes
    words = {word for node in nodes for word in _words(node)}
    for need, signs in _NEEDS.items():
        if words.intersection(signs.split()):
            return need
    draws = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and "random" in _words(node.value)
    }
    if words.intersection(_SEEDS) and draws and draws.issubset(_SEEDS):  # else the seed is for their own data
        return "seed its random numbers"
    return next(filter(None, map(_need_of, nodes)), "")


def _words(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.arg(arg=word) | ast.alias(name=word):
            return word.split(".")
        case ast.ImportFrom(module=str(module)):
            return module.split(".")
    return []


def _need_of(node: ast.AST) -> str:
    match node:
        case ast.Compare(ast.Call(ast.Name("type")), _, [ast.Name(id=name)]):
            return "" if hasattr(builtins, name) else "compare its classes"
        case ast.Compare(ast.Call() | ast.Attribute() as left, [ast.Is() | ast.IsNot()], [right]):
            is_member = isinstance(right, ast.Attribute) and right.attr.isupper()  # as of an enum
            return "compare its results by identity" if type(right) is type(left) and not is_member else ""
        case ast.MatchClass():
            return "match its classes"
        case ast.Call(ast.Attribute(ast.Name("re"), _), [ast.Name(), *_]):
            return "give its pattern to `re`"
    return ""
