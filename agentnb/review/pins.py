"""Tests that state a result's exact number of rows or of nulls show that the user has seen and meant it."""

import ast
from collections.abc import Iterator

from agentnb.cell.suite import Suite

_COUNTS_NULLS = {"isna", "isnull", "is_null", "notna", "notnull", "is_not_null", "null_count", "count"}
_COMPARES_ALL = {"equals", "assert_frame_equal", "assert_series_equal"}


def pins_rows(suite: Suite, result: str) -> bool:
    lengths = {
        form.format(result) for form in ("len({})", "{}.shape", "{}.shape[0]", "{}.height", "len({}.index)")
    }
    is_stated = any(ast.unparse(side) in lengths for side in _stated(suite, result))
    return is_stated or _is_given_to(suite, result, {"rows", *_COMPARES_ALL})


def pins_nulls(suite: Suite, result: str, label: str) -> bool:
    """A series has no label."""
    parts = map(_parts, _stated(suite, result))
    is_stated = any({result, label or result} <= each and each & _COUNTS_NULLS for each in parts)
    return is_stated or _is_given_to(suite, result, _COMPARES_ALL)


def _stated(suite: Suite, result: str) -> Iterator[ast.expr]:
    """Yield what the tests equate to something that does not come from the result."""
    for node in suite.nodes:
        match node:
            case ast.Compare(left, [ast.Eq()], [right]):
                yield from (
                    side for side, other in [(left, right), (right, left)] if result not in _parts(other)
                )


def _is_given_to(suite: Suite, result: str, checks: set[str]) -> bool:
    """Say whether one of these checks takes the whole result, and an exact value."""
    for node in suite.nodes:
        match node:
            case ast.Call(ast.Attribute(subject, check), [_, *_] as given) if check in checks:
                compared = [_chain_start(subject), *(given if check in _COMPARES_ALL else ())]
                if {result, f"expect({result})"}.intersection(map(ast.unparse, compared)):
                    return True
    return False


def _chain_start(node: ast.expr) -> ast.expr:
    """Go back over the other checks of an `expect`, but not over one that narrows or softens it."""
    match node:
        case ast.Call(ast.Attribute(subject, check)) if check not in ("where", "warn"):
            return start if isinstance(start := _chain_start(subject), ast.Call) else node
    return node


def _parts(node: ast.AST) -> set[object]:
    """Its names, attributes and constants."""
    return {
        getattr(n, "id", None) or getattr(n, "attr", None) or getattr(n, "value", None)
        for n in ast.walk(node)
    }
