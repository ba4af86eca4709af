"""What `%%check` cells become. Their code is the user's, so it is kept as it was written."""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import replace

from agentnb.cell.check import earlier_names
from agentnb.cell.source import Import, bound_names, fresh_name, imported, statements
from agentnb.cell.statements import Definition, definitions
from agentnb.cell.syntax import changed_names, free_names, parse
from agentnb.cell.task import words
from agentnb.cell.variables import conventional_imports
from agentnb.cli.export import magics
from agentnb.cli.export.contents import Contents, StepCell, Warn
from agentnb.record import Footprint, Run
from agentnb.steps.entry import Entry
from agentnb.steps.plain_checks import checks_of
from agentnb.steps.plain_step import PlainStep
from agentnb.steps.scope import compiles, sets_unseen_names

_NEEDS_THE_NOTEBOOK = (Definition, ast.Delete, ast.Global)


def plain_checks(position: int, contents: Contents) -> tuple[str, str]:
    """What has to run ahead of the cell's code, and the checks that follow it."""
    step = _inline(position, contents)
    known, free = contents.bound_above(step) | bound_names(step.code), free_names(step.tests)
    changed = sorted(changed_names(parse(step.tests)) & known.difference(contents.imports))
    modules = {
        a: m
        for a, m in conventional_imports(contents.suites[position]).items()
        if a in free and a not in known
    }
    earlier = step.in_place
    footprint = Footprint(dict.fromkeys(earlier, "try"), dict.fromkeys(changed, "try"), unappliable=earlier)
    return checks_of(PlainStep("", known, earlier, (), footprint, step.tests, imports=modules))


def own_steps(contents: Contents, warn: Warn) -> Iterator[StepCell]:
    """The cells as steps of a module: each a function, if it would then surely do what it did."""
    taken = {*contents.words, *(step.function for step in contents.steps.values())}
    for position, cell in contents.notebook.check_cells.items():
        step = _inline(position, contents)
        lost: list[str] = []
        magics.as_python(magics.without_ours(cell.plain), lost.append)
        for magic in lost:
            warn(f"cell {step.number}: `{magic}` needs IPython, and is left out of the tests.")
        step = _as_function(step, contents, taken) or step
        taken.add(step.function)
        yield step


def _inline(position: int, contents: Contents) -> StepCell:
    """A step that stays among the tests' own lines. Only what they read as it was counts as its input."""
    code, suite, name = (
        contents.cells[position],
        contents.suites[position],
        f"Cell {contents.notebook.number(position)} of the notebook.",
    )
    step = StepCell(
        contents.notebook.our_cells[position],
        "",
        Entry.of(Run(name)),
        code,
        suite.source.strip("\n"),
        [],
        [],
        [],
    )
    earlier = [] if "before" in contents.bound_above(step) | bound_names(code) else earlier_names(suite)
    outputs = sorted({*bound_names(code), *changed_names(parse(code)), *earlier} - contents.imports.keys())
    return replace(step, entry=replace(step.entry, inputs=earlier, outputs=outputs), inline=code)


def _as_function(step: StepCell, contents: Contents, taken: set[str]) -> StepCell | None:
    tree, above, bound = parse(step.code), contents.bound_above(step), bound_names(step.code)
    free = set(free_names(step.code))
    # A function of the notebook reads its globals, which a step's function would no longer set.
    sources = [step.code, *(source for p, source in contents.cells.items() if p < step.cell.position)]
    functions = {node.name for source in sources for node in definitions(*parse(source).body)}
    if (
        not compiles(step.code)
        or sets_unseen_names(step.code)
        or any(isinstance(node, _NEEDS_THE_NOTEBOOK) for node in ast.walk(tree))
        or free & functions
        or free - above - vars(builtins).keys()
    ):
        return None
    inputs = [
        n for n in words(step.code) if n in above - contents.imports.keys() and (n in free or n not in bound)
    ]
    needed = {*words(step.tests), *contents.read_below(step)}
    assigned = [
        name
        for line in tree.body
        if isinstance(line, ast.Assign)
        for name in sorted(bound_names(ast.unparse(line)))
    ]
    results = [name for name in step.entry.outputs if name in needed] or assigned[-1:]
    if not results or not {*assigned, *inputs}.issuperset(results) or "before" in bound | set(inputs):
        return None
    imports = [
        part.text
        for source in sources[1:]
        for part in statements(source)
        if imported(part.text).keys() & free
    ]
    name = fresh_name(f"make_{'_and_'.join(results[:3])}", taken)
    entry = replace(step.entry, inputs=inputs, outputs=results)
    made = replace(step, function=name, entry=entry, code="\n".join([*imports, step.code]), inline=None)
    # Later cells may lean on its imports.
    own = [part.text for part in statements(step.code) if isinstance(part.node, Import)]
    return replace(made, inline="\n".join([*own, made.assignment]))
