"""The plain form of each step, as the cells that refine, apply or repeat it leave it."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from agentnb.cell.magic_line import commands_in
from agentnb.cell.source import bound_names, imported
from agentnb.cell.step_comment import step_comment, version_of
from agentnb.cell.syntax import changed_names, free_names, parse
from agentnb.cell.task import CONVENTIONAL_IMPORTS, words
from agentnb.cli.export.contents import Contents, StepCell, Warn
from agentnb.errors import AgentError
from agentnb.record import Footprint
from agentnb.steps.copies import form_of
from agentnb.steps.plain_step import PlainStep
from agentnb.text.phrases import joined, quoted
from agentnb.values.introspect import package_of


@dataclass(frozen=True)
class Form:
    plain: PlainStep
    dropped: list[int]  # the positions of the inserted cells that it takes the place of
    applied_at: int | None  # that of its `%agent apply`, if other cells run before that


def forms_of(contents: Contents, warn: Warn) -> dict[int, Form]:
    forms = {}
    for position, step in contents.steps.items():
        where = f"{contents.notebook.path}, {step.cell.name}"
        try:
            forms[position] = _form(step, contents)
        except AgentError as error:
            raise AgentError(f"{where}: {error}") from None
        for difference in _differences(step, forms[position].plain):
            warn(f"{where}: {difference}")
    return forms


def _differences(step: StepCell, plain: PlainStep) -> Iterator[str]:
    """What the exported cell cannot do as the agent cell did."""
    safe = {*plain.footprint.copies, *plain.results, *bound_names(step.code)}
    if live := [name for name in plain.footprint.unappliable if name not in safe]:
        yield f"{joined(quoted(live))} cannot be copied, so the exported code changes it."
    if not step.entry.footprint and _draws_charts(step):
        yield "a chart that its code leaves in a variable will not show. Run the cell, and export again."


def _draws_charts(step: StepCell) -> bool:
    return any(package_of(what) in ("plotly", "altair") for what in imported(step.code).values())


def _form(step: StepCell, contents: Contents) -> Form:
    _refuse_use_before_retry(step, contents)
    own = plain = _plain(step, contents)
    inserted = own.applying(own.footprint.unappliable)
    dropped = []
    for position in _inserted(step, contents):
        source = contents.notebook.node.cells[position].source
        forms = (
            form_of(source, replace(inserted, tests=tests), step.entry.edits) for tests in ("", own.tests)
        )
        if _gives_way(position, form := next(filter(None, forms), None), inserted, step, contents):
            dropped.append(position)
            if form and not (own.in_place or own.applied):  # else the kernel would have skipped the copy
                plain = replace(form, tests=own.tests)
    ats = _commands(step, contents, "apply") if own.applied else []
    return Form(plain, dropped, ats[0] if ats and _between(step, contents, ats[0]) else None)


def _inserted(step: StepCell, contents: Contents) -> list[int]:
    """The cells that may be copies of the step: the very next one, and those whose comment names it."""
    here = step.cell.position
    twins = [p for p, other in contents.steps.items() if other.entry.step.id == step.entry.step.id]
    named = contents.notebook.inserted_from(step.entry.step.id)
    own = [p for p in named if max((twin for twin in twins if twin < p), default=twins[0]) == here]
    following = [
        p for p, source in contents.cells.items() if p > here and source and not _between(step, contents, p)
    ]
    return sorted({*own, *following})


def _plain(step: StepCell, contents: Contents) -> PlainStep:
    entry, above = step.entry, contents.bound_above(step)
    footprint = entry.footprint or _assumed(step, contents)
    # The notebook may have gained a name since the step last ran.
    clashes = {n for n, what in imported(step.code).items() if n in above and contents.imports.get(n) != what}
    modules = {name: name for name in sys.stdlib_module_names} | CONVENTIONAL_IMPORTS
    unbound = set(free_names(step.tests)).difference(above, entry.inputs, entry.outputs)
    return PlainStep(
        step.code,
        entry.inputs,
        [name for name in entry.outputs if name not in entry.edits],
        [name for name in entry.outputs if name in entry.edits],
        replace(footprint, shadowed=sorted(clashes.union(footprint.shadowed))),
        step.tests,
        entry.tests_by == "model",
        {name: modules[name] for name in sorted(unbound & modules.keys())},
    )


def _assumed(step: StepCell, contents: Contents) -> Footprint:
    """An entry may hold no footprint. The code then gets a copy of all that it may have written into."""
    written = {
        *step.in_place,
        *(step.parameters if step.entry.edits_inputs else ()),
    } - contents.imports.keys()
    checked = changed_names(parse(step.tests)) & {*step.entry.inputs, *step.entry.outputs}
    return Footprint(
        dict.fromkeys(written, "try"),
        dict.fromkeys(checked, "try"),
        ending="value" if _draws_charts(step) or not step.entry.outputs else "",
    )


def _gives_way(
    position: int, form: PlainStep | None, inserted: PlainStep, step: StepCell, contents: Contents
) -> bool:
    """Whether the step does all that this inserted cell did. If not, that stays as the user's own code."""
    comment = step_comment(contents.notebook.node.cells[position].source)
    if not comment or comment.step != step.entry.step.id:
        return bool(form)
    is_outdated = comment.version != version_of(step.code)
    if is_outdated and not comment.edited:
        return True
    between, changes = _between(step, contents, position), sorted({*inserted.in_place, *inserted.applied})
    follows = bool(form) and position > step.cell.position
    if not changes and not is_outdated:  # it ran as written, which matters unless it only repeated the step
        touched = {name for source in between for name in _sets(source)}
        return follows and touched.isdisjoint([*inserted.inputs, *inserted.results, *bound_names(step.code)])
    remade = {name for source in between for name in bound_names(source)}
    read = {name for source in between for name in words(source)}
    if follows and remade.isdisjoint(changes) and read.isdisjoint(inserted.footprint.unappliable):
        return True
    why = "holds its older code, edited" if is_outdated else f"changes {joined(quoted(changes))} too"
    number = contents.notebook.number(position)
    raise AgentError(f"cell {number} was inserted from it, and {why}. Keep one of the two cells.")


def _refuse_use_before_retry(step: StepCell, contents: Contents) -> None:
    """Only the last code is exported, so nothing may be made of what the first gave."""
    entry = step.ends or step.entry  # a retry under a plan's last step is one of the plan
    label, cells = set(words(entry.step.retry)), contents.notebook.node.cells
    # One with other words than the exported code's has left that code alone.
    last = max(
        (p for p in _commands(step, contents, "retry") if label and label <= set(words(cells[p].source))),
        default=0,
    )
    advice = "plan, or use Turn into cells" if step.ends else "step, or use Replace with code"
    for source in _between(step, contents, last):
        if _sets(source) and (used := sorted(set(entry.outputs).intersection(words(source)))):
            raise AgentError(
                f"`{used[0]}` is used before the retry in cell {contents.notebook.number(last)} changes it. "
                f"Move the retry directly under its {advice}."
            )


def _commands(step: StepCell, contents: Contents, command: str) -> list[int]:
    """The cells that give this command to the step: by its id, or before the next agent cell."""
    cells, here = contents.notebook.node.cells, step.cell.position
    end = min((p for p in contents.notebook.agent_cells if p > here), default=len(cells))
    return [
        position
        for position in contents.cells
        for name, *rest in map(str.split, filter(None, commands_in(cells[position].source)))
        if name == command and (rest == [step.entry.step.id] or here < position < end)
    ]


def _between(step: StepCell, contents: Contents, end: int) -> list[str]:
    """The code that runs after the step and before the cell at `end`."""
    sources = contents.cells | {position: other.code for position, other in contents.steps.items()}
    copies = contents.notebook.inserted_from(step.entry.step.id)
    positions = (p for p in range(step.cell.position + 1, end) if p not in copies)
    return [source for position in positions if (source := sources.get(position))]


def _sets(source: str) -> set[str]:
    return bound_names(source) | changed_names(parse(source))
