"""A step's tests as ordinary Python, which overwrites and changes no variable."""

import ast
import copy
import inspect
from collections.abc import Callable, Collection, Mapping

from agentnb.cell.rewrite import as_in_a_notebook, wrap_verdicts
from agentnb.cell.source import import_block, import_line, paragraphs, statements
from agentnb.cell.statements import definitions, is_for_pytest, is_test
from agentnb.cell.syntax import free_names, parse
from agentnb.cell.task import CONVENTIONAL_IMPORTS
from agentnb.steps.plain_helpers import copy_for_checks, not_false, run_tests
from agentnb.steps.plain_step import PlainStep, copy_imports, copy_lines
from agentnb.steps.scope import (
    Body,
    assigned,
    called_once,
    needs_own_globals,
    only_imported,
    sets_unseen_names,
)

# What the sandbox provides unasked, and what our own lines use.
_PROVIDERS = {
    **{alias: import_line(alias, module) for alias, module in CONVENTIONAL_IMPORTS.items()},
    "expect": "from agentnb import expect",
    "pytest": "import pytest",
    "approx": "from pytest import approx",
    "display": "from IPython.display import display",
    "SimpleNamespace": "from types import SimpleNamespace",
    "os": "import os",
}
_FOR_TESTS = ("expect", "pytest", "approx", "SimpleNamespace")


def checks_of(step: PlainStep) -> tuple[str, str]:
    """What has to run ahead of the step's code, and the checks that follow it."""
    if not (tests := strict_tests(step.tests)):
        return "", ""
    free, known = free_names(tests), {*step.inputs, *step.results}
    before = step.in_place if "before" in free and "before" not in known else []
    # The tests saw an input as it was, whatever change was applied afterwards.
    unchanged = [name for name in step.applied if name in free]
    olds = {name: f"_agent_old_{name}" for name in sorted({*before, *unchanged})}

    setup = [keep_before("before", {name: olds[name] for name in before})] if before else []
    setup += [*(f"{name} = {olds[name]}" for name in unchanged), copy_lines(step.footprint.checked)]
    code = _with_imports(paragraphs("\n".join(filter(None, setup)), with_test_run(tests)), step)
    own = assigned(code) - only_imported(code).intersection(["expect", *step.imports])
    if own or sets_unseen_names(tests):
        local = {*assigned(tests), *step.footprint.checked, *unchanged}
        body = Body(code, own_globals=needs_own_globals(tests, local))
        code = called_once("_agent_checks", body, body.parameters({*known, *free} - step.footprint.of_sql))
        code = ", ".join([code, *olds.values()])  # it ends in `del`
    return _keeping(olds, step), f"# Checks{', written by the model' if step.drafted else ''}\n{code}"


def _keeping(olds: Mapping[str, str], step: PlainStep) -> str:
    """A second name keeps an old value, unless the code changes that very object."""
    themselves = step.footprint.copies.keys() - step.copies
    copies = {old: step.footprint.copies[name] for name, old in olds.items() if name in themselves}
    lines = [copy_imports(copies), *(f"{old} = {name}" for name, old in olds.items()), copy_lines(copies)]
    return "\n".join(filter(None, lines))


def _with_imports(code: str, step: PlainStep) -> str:
    """Only the run knows whether `pd` or `json` was a module, so those come from `step.imports`."""
    known = {*step.inputs, *step.results}
    provided = [_PROVIDERS[name] for name in free_names(code) if name in _FOR_TESTS and name not in known]
    modules = map(import_line, step.imports, step.imports.values())
    lines = [*provided, *modules, *copy_imports(step.footprint.checked).splitlines()]
    return paragraphs(import_block(lines), *helpers_for(code, known), code)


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
        arguments.append(f"**{{name: value for name, value in locals().items() if name in {maybe}}}")
    return paragraphs(tests, f"run_tests({', '.join(arguments)})")


def imports_for(source: str) -> list[str]:
    return [_PROVIDERS[name] for name in free_names(source) if name in _PROVIDERS]


def helpers_for(source: str, known: Collection[str] = ()) -> list[str]:
    needed = set(free_names(source)).difference(known)
    return [source_of(each) for each in (copy_for_checks, not_false, run_tests) if each.__name__ in needed]


def source_of(function: Callable[..., object]) -> str:
    return inspect.getsource(function).replace('"Any"', "object").strip()
