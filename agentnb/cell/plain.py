"""Turning a cell's tests into ordinary Python, for `agentnb export` and Replace with code."""

import ast
import copy
import inspect
from collections.abc import Callable, Collection, Mapping

from agentnb.cell.plain_helpers import not_false, run_tests
from agentnb.cell.rewrite import as_in_a_notebook, wrap_verdicts
from agentnb.cell.source import comment, import_block, import_line, statements
from agentnb.cell.statements import definitions, is_for_pytest, is_test
from agentnb.cell.syntax import free_names, parse
from agentnb.cell.task import CONVENTIONAL_IMPORTS

# What the sandbox provides unasked, and what our own lines use.
_PROVIDERS = {
    **{alias: import_line(alias, module) for alias, module in CONVENTIONAL_IMPORTS.items()},
    "expect": "from agentnb import expect",
    "pytest": "import pytest",
    "approx": "from pytest import approx",
    "display": "from IPython.display import display",
    "deepcopy": "from copy import deepcopy",
    "SimpleNamespace": "from types import SimpleNamespace",
    "os": "import os",
}


def plain_cell(
    task: str,
    code: str,
    tests: str,
    in_place: Collection[str],
    imports: Mapping[str, str],
    lazy: Collection[str] = (),
) -> str:
    """Write one cell that does and checks what an agent cell did. `imports` are those that its tests use."""
    tests = with_test_run(strict_tests(tests))
    # A lazy table never changes, and Spark's and DuckDB's cannot be copied.
    copies = {name: name if name in lazy else f"deepcopy({name})" for name in in_place}
    ahead = keep_before("before", copies) if in_place and "before" in free_names(tests) else ""
    lines = [*imports_for(tests, imports), *map(import_line, imports, imports.values())]
    checks = "# Checks\n" + paragraphs(import_block(lines), *helpers_for(tests), tests) if tests else ""
    cell = paragraphs(import_block(imports_for(ahead)), ahead, code, checks)
    return f"{comment(task)}\n{cell}" if task else cell


def strict_tests(tests: str) -> str:
    """Make each bare call fail on False, as it does in the sandbox."""
    texts = []
    for statement in statements(tests):
        node = as_in_a_notebook(copy.deepcopy(statement.node))
        wrap_verdicts(node, lambda call: ast.Call(ast.Name("not_false", ast.Load()), [call], []))
        texts.append(statement.text if ast.dump(node) == ast.dump(statement.node) else ast.unparse(node))
    return "\n".join(texts)


def keep_before(name: str, copies: Mapping[str, str]) -> str:
    return f"{name} = SimpleNamespace({', '.join(f'{each}={copy}' for each, copy in copies.items())})"


def with_test_run(tests: str) -> str:
    """Add the call that runs any `def test_...` among them."""
    body = parse(tests).body
    if not any(map(is_test, definitions(*body))):
        return tests
    needed = list(filter(is_for_pytest, definitions(*body)))
    arguments = list(dict.fromkeys(f"{node.name}={node.name}" for node in needed if node in body))
    if maybe := sorted({node.name for node in needed} - {node.name for node in needed if node in body}):
        arguments.append(f"**{{name: globals()[name] for name in {maybe} if name in globals()}}")
    return paragraphs(tests, f"run_tests({', '.join(arguments)})")


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def imports_for(source: str, known: Collection[str] = ()) -> list[str]:
    return [_PROVIDERS[name] for name in free_names(source) if name in _PROVIDERS and name not in known]


def helpers_for(source: str, known: Collection[str] = ()) -> list[str]:
    needed = set(free_names(source)).difference(known)
    return [source_of(function) for function in (not_false, run_tests) if function.__name__ in needed]


def source_of(function: Callable[..., object]) -> str:
    return inspect.getsource(function).replace('"Any"', "object").strip()
