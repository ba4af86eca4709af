"""Export a module with a function for each step, and a pytest file that feeds and checks them."""

import ast
import keyword
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from agentnb.cell.path_variables import expression, names_in
from agentnb.cell.source import (
    Import,
    Statement,
    bound_names,
    fresh_name,
    import_block,
    imported,
    indented,
    must_lead,
    statements,
)
from agentnb.cell.statements import Definition, definitions, is_check, is_for_pytest
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.cli.export import magics
from agentnb.cli.export.contents import Contents, StepCell, Warn
from agentnb.cli.export.forms import forms_of
from agentnb.cli.export.own_code import own_steps
from agentnb.cli.export.scratch_copy import scratch_copy
from agentnb.cli.export.steps import all_helpers_for, checks_of, function_of, verification
from agentnb.cli.notebook_file import is_run
from agentnb.errors import AgentError
from agentnb.steps.plain_checks import imports_for, source_of
from agentnb.steps.plain_step import PlainStep
from agentnb.values.introspect import package_of

_ENTER = """\
NOTEBOOK_FOLDER = Path(__file__).resolve().parent{folder}
STARTED_IN = Path.cwd()
os.chdir(NOTEBOOK_FOLDER)"""
_LEAVE = """\
WORKING_FOLDER = Path.cwd()
os.chdir(STARTED_IN)


@pytest.fixture(autouse=True)
def in_the_working_folder(monkeypatch):
    monkeypatch.chdir(WORKING_FOLDER)"""


def module_path(notebook: Path) -> Path:
    name = re.sub(r"\W+", "_", notebook.stem).strip("_").lower()
    return notebook.with_name(f"{name if _importable(name) else f'steps_{name}'}.py")


def _importable(name: str) -> bool:
    taken = keyword.iskeyword(name) or name in sys.stdlib_module_names or name in ("pytest", "agentnb")
    return name.isidentifier() and not taken


def module_files(contents: Contents, target: Path, warn: Warn) -> dict[Path, str]:
    packages = {package_of(what) for what in contents.imports.values()}
    if not _importable(target.stem) or target.stem in packages:
        raise AgentError(
            f"The tests could not import {target.name} by that name. Choose another with --output."
        )
    if not (contents.steps or contents.suites):
        raise AgentError(f"{contents.notebook.path} has only answers in words. Export it without --module.")
    forms = forms_of(contents, warn)
    steps = {
        position: replace(step, entry=replace(step.entry, outputs=form.plain.results), copies=form.dropped)
        for (position, step), form in zip(contents.steps.items(), forms.values(), strict=True)
    }
    plains = {position: form.plain for position, form in forms.items()}
    for step in own_steps(replace(contents, steps=steps), warn):
        steps[step.cell.position] = step
        if step.function:
            plains[step.cell.position] = PlainStep(step.code, step.entry.inputs, step.entry.outputs)
    contents = replace(contents, steps=dict(sorted(steps.items())))
    files = {
        target: _module(contents, plains),
        target.with_name(f"test_{target.name}"): _tests(contents, target, warn),
    }
    for path, text in files.items():
        try:
            compile(text, path.name, "exec")
        except SyntaxError as error:
            line = text.split("\n")[(error.lineno or 1) - 1].strip()
            raise AgentError(
                f"{line!r} works only in a notebook ({error.msg}). Change it, or export without --module."
            ) from None
    return files


def _module(contents: Contents, plains: dict[int, PlainStep]) -> str:
    steps = [step for step in contents.steps.values() if step.function]
    meanings = {pair for step in steps for pair in imported(step.code).items()}
    imports, functions = [], []
    for step in steps:
        parts = statements(step.code)
        others = "\n".join(part.text for part in parts if not isinstance(part.node, Import))
        # An import stays in its function if the name means anything else in the module.
        contested = {name for name, what in meanings if dict(meanings)[name] != what}
        contested |= bound_names(others) | set(step.parameters)
        lifted = [p for p in parts if must_lead(p.node) or _is_import(p, contested)]
        imports += [ast.unparse(part.node) for part in lifted]
        code = "\n".join(part.text for part in parts if part not in lifted)
        functions.append(function_of(step, replace(plains[step.cell.position], code=code)))
    imports += imports_for("\n".join([import_block(imports), *functions]))
    whose = "" if contents.suites else ", as a model wrote them"
    header = f'"""The steps of {_name(contents)}{whose}."""\n\n{import_block(imports)}'
    return "\n\n\n".join([header.strip(), *functions]) + "\n"


def _is_import(part: Statement, contested: set[str]) -> bool:
    return isinstance(part.node, Import) and contested.isdisjoint(imported(part.text))


def _name(contents: Contents) -> str:
    return re.sub(r'["\\]', "_", contents.notebook.path.name)


def _tests(contents: Contents, target: Path, warn: Warn) -> str:
    """Write the notebook from the top as a script, since `parametrize` may need values at collection."""
    cells, blocks, taken = _kept_cells(contents, warn), [], set(contents.words)
    for position in sorted([*cells, *contents.questions, *contents.steps]):
        if source := cells.get(position) or contents.questions.get(position):
            blocks.append(f"# Cell {contents.notebook.number(position)}\n{source}")
        else:
            blocks += _step_blocks(contents.steps[position], contents, cells, taken)
    futures = re.compile(r"(?m)^from __future__ import .*\n?")
    body = "\n\n\n".join(blocks)
    imports = [line.strip() for line in futures.findall(body)]
    body = futures.sub("", body)
    imports += ["import os", "import pytest", "from pathlib import Path", *imports_for(body)]
    if functions := [step.function for step in contents.steps.values() if step.function]:
        imports.append(f"from {target.stem} import {', '.join(functions)}")

    folder = Path(
        os.path.relpath(contents.notebook.path.resolve().parent, target.resolve().parent)
    ).as_posix()
    enter = _ENTER.format(folder="" if folder == "." else f" / {folder!r}")
    if folder != ".":
        imports.append("import sys")
        enter = enter.replace("\n", "\nsys.path.append(str(NOTEBOOK_FOLDER))\n", 1)
    helpers = all_helpers_for(body)
    if outputs := _outputs(contents):
        enter = enter.replace("chdir(NOTEBOOK_FOLDER)", f"chdir(scratch_copy(NOTEBOOK_FOLDER, {outputs!r}))")
    if any(step.write for step in contents.steps.values()):
        enter = f"{source_of(scratch_copy)}\n\n\n{enter}"
    header = (
        f'"""The checks of {_name(contents)}. Its other cells run here too, to give each step its inputs."""'
    )
    top = f"{header}\n\n{import_block(imports)}\n\n{enter}"
    return "\n\n\n".join([top, *helpers, body, _LEAVE]) + "\n"


def _outputs(contents: Contents) -> list[str]:
    """List the paths of `--write`. The tests can stand in for those that start from the working folder."""
    for step in contents.steps.values():
        for path in filter(os.path.isabs, step.write):
            raise AgentError(
                f"{contents.notebook.path}, {step.cell.name}: its test would write {path} for real. "
                "Use a relative path there, or export without --module."
            )
    return [path for step in contents.steps.values() for path in step.write if not _varies(path, step)]


def _varies(path: str, step: StepCell) -> bool:
    return not set(names_in(path)).isdisjoint(step.entry.inputs)


def _kept_cells(contents: Contents, warn: Warn) -> dict[int, str]:
    """Return the plain cells that a step can depend on."""
    copies = {
        copy for step in contents.steps.values() if not _lends_helpers(step, contents) for copy in step.copies
    }
    kept, ours = {}, contents.notebook.our_cells
    for position, cell in enumerate(contents.notebook.node.cells[: max(contents.steps)]):
        if not is_run(cell) or position in ours or position in copies:
            continue
        number = contents.notebook.number(position)
        if "raises-exception" in cell.metadata.get("tags", []):
            warn(f"cell {number} is meant to raise an exception, and is left out of the tests.")
            continue
        if position not in contents.cells:
            raise AgentError(f"{contents.notebook.path}, cell {number}: it is not valid Python. Mend it.")
        lost: list[str] = []
        if source := magics.as_python(magics.without_ours(cell.source), lost.append):
            kept[position] = source
        for magic in lost:
            warn(f"cell {number}: `{magic}` needs IPython, and is left out of the tests.")
    return kept


def _lends_helpers(step: StepCell, contents: Contents) -> bool:
    """Say whether later cells use something other than the outputs from the inserted copy of the code."""
    helpers = bound_names(step.code) - set(step.entry.outputs) - contents.bound_above(step)
    return not contents.read_below(step).isdisjoint(helpers)


def _step_blocks(step: StepCell, contents: Contents, cells: dict[int, str], taken: set[str]) -> Iterator[str]:
    if step.cell.position in contents.suites and not step.tests:
        yield f"# Cell {step.number}\n{step.assignment}"
        return
    # With no checks, the test is that the step runs. As an assignment, its result is not judged.
    checked = step if step.tests or step.verifiers else replace(step, tests=f"_ = {step.call}")
    if step.verifiers:
        checked = replace(step, tests=f"{step.tests}\n{verification(step)}")
    checks = checks_of(checked, contents, _shared(step, contents, cells))
    heading = f"# Cell {step.number}{', with checks by the model' if step.entry.tests_by == 'model' else ''}"
    if varying := [expression(path) for path in step.write if _varies(path, step)]:  # known only now
        heading += f"\nos.chdir(scratch_copy(Path.cwd(), [{', '.join(varying)}]))"
    yield "\n".join(filter(None, [heading, checks.ahead, step.assignment, checks.setup]))

    stem = f"test_{step.function.removeprefix('make_').removeprefix('run_') or f'cell_{step.number.suffix}'}"
    if not step.tests and not step.verifiers:
        yield f"def {stem}_runs():\n{indented(checks.tests.removeprefix('_ = '))}"
        return
    numbers = count(1)
    for text, is_test in _arranged(statements(checks.tests)):
        if is_test:
            taken.add(name := fresh_name(f"{stem}_{next(numbers)}", taken))
        yield f"def {name}():\n{indented(text)}" if is_test else text
    if step.verifiers and step.cell.position < max(contents.steps):
        yield f"{step.entry.outputs[0]} = {verification(step)}"


def _shared(step: StepCell, contents: Contents, cells: dict[int, str]) -> set[str]:
    """List the names that are used again. Tests run after the whole file, so they need copies of those."""
    here = step.cell.position
    later = [other for position, other in contents.steps.items() if position > here]
    others = [other for other in contents.steps.values() if other is not step]
    own = bound_names(step.tests) | {"before"}
    cells = cells | {position: contents.cells[position] for position in contents.suites}
    return {
        *(word for position, source in cells.items() if position > here for word in words(source)),
        *(name for other in later for name in other.entry.outputs),
        *(step.entry.outputs if step.verifiers and later else ()),
        *(name for other in others for name in own & {*bound_names(other.tests), *free_names(other.tests)}),
        *(own & {*contents.bound_above(step), *step.entry.outputs}),
    }


def _arranged(parts: list[Statement]) -> Iterator[tuple[str, bool]]:
    """Yield each piece of source, and whether it is a test's body. A check is its own test if it can be."""
    loose = [part for part in parts if not isinstance(part.node, Definition | Import)]
    loose = [part for part in loose if not any(map(is_for_pytest, definitions(part.node)))]  # under an `if`
    first = next((n for n, part in enumerate(loose) if is_check(part.node)), len(loose))
    chained = loose[first:] if _order_matters(parts, loose[first:]) else []
    for part in parts:
        if part not in chained:
            yield part.text, part in loose and is_check(part.node)
        elif part is chained[0]:
            text = "\n".join(link.text for link in chained)
            names = ", ".join(sorted(bound_names(text)))
            yield f"global {names}\n{text}" if names else text, True


def _order_matters(parts: list[Statement], from_first_check: list[Statement]) -> bool:
    for part in from_first_check:
        binds = bound_names(part.text)
        if is_check(part.node):
            if any(binds.intersection(free_names(other.text)) for other in parts):
                return True
        elif not binds or any(binds & bound_names(other.text) for other in parts if other is not part):
            return True
    return False
