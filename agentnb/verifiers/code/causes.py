"""The likely causes of a failure that its own message does not give.

They quote only the code and the failed tests, which the model has seen, so they hold under `share=schema`.
"""

import ast
import re
from collections.abc import Iterator

from agentnb.cell.suite import Suite
from agentnb.cell.syntax import imported_names, tree_of
from agentnb.verifiers.evidence import Evidence, where

_COPYING = {
    *("assign", "astype", "drop", "drop_duplicates", "drop_nulls", "dropna", "fill_null", "fillna", "filter"),
    *("merge", "rename", "replace", "reset_index", "set_index", "sort_values", "with_columns"),
}
_POLARS = re.compile(r"\bpl\.|\bpolars\b")


def causes(evidence: Evidence, suite: Suite) -> list[str]:
    return [*_in_the_index(evidence, suite), *_discarded(evidence), *_of_the_error(evidence)][:3]


def _in_the_index(evidence: Evidence, suite: Suite) -> Iterator[str]:
    failed = [suite.texts.get(result.line, "") for result in evidence.failed if not suite.hides(result.line)]
    if evidence.fault and "KeyError" in evidence.fault.types:
        failed += where(evidence.fault, evidence.code)
    wanted = {
        label for text in failed if "index" not in text for label in re.findall("['\"](\\w+)['\"]", text)
    }
    for summary in evidence.summaries:
        columns = {column.label for column in summary.outline.columns}
        for label in sorted(wanted.intersection(summary.outline.index) - columns):
            yield f"`{label}` is in the index, so it is not a column. `.reset_index()` makes it one."


def _discarded(evidence: Evidence) -> Iterator[str]:
    """The last statement is shown, and so is not discarded."""
    modules = imported_names(tree := tree_of(evidence.code))
    for statement in tree.body[:-1]:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(owner, method), _, keywords)) if method in _COPYING:
                is_in_place = any(ast.unparse(keyword) == "inplace=True" for keyword in keywords)
                if ast.unparse(owner) not in modules and (
                    not is_in_place or isinstance(owner, ast.Subscript)
                ):
                    yield f"Line {statement.lineno} may change only a copy. Assign what `{method}` returns."


def _of_the_error(evidence: Evidence) -> Iterator[str]:
    types = evidence.fault.types if evidence.fault else []
    is_polars = _POLARS.search(evidence.code) or any("polars" in s.outline.kind for s in evidence.summaries)
    if is_polars and "AttributeError" in types:
        yield (
            "polars has other methods than pandas. Write expressions on `pl.col(name)`, "
            "inside `select`, `with_columns`, `filter` or `group_by(...).agg(...)`."
        )
    is_out_of_memory = "MemoryError" in types or "out of memory" in evidence.ended
    if is_out_of_memory and re.search(r"\b(merge|join)\(", evidence.code):
        yield "A join multiplies rows if its keys repeat on both sides. See that it has all of its keys."
