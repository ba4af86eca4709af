"""A step as a function of a module, and its tests as statements of a test file."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from agentnb.cell.source import bound_names, fresh_name, imported, renamed
from agentnb.cell.syntax import changed_names, free_names, parse
from agentnb.cli.export.contents import Contents, StepCell
from agentnb.cli.export.verified import verified
from agentnb.steps.plain import body_of
from agentnb.steps.plain_checks import helpers_for, keep_before, source_of, strict_tests
from agentnb.steps.plain_step import PlainStep
from agentnb.verifiers.document.problems import problems_in


@dataclass(frozen=True)
class Checks:
    ahead: str  # runs before the step's code
    setup: str  # runs right after it
    tests: str


def function_of(step: StepCell, plain: PlainStep) -> str:
    """The plain form's function, with every input as a parameter and no chart on display."""
    footprint = replace(plain.footprint, charts=[], figures=[], ending="" if plain.results else "value")
    body = body_of(replace(plain, footprint=footprint), returns_value=True, parameters=step.parameters)
    if not set(body.parameters(())) <= set(step.parameters):  # it takes the name of a built-in that it calls
        body = replace(body, own_globals=True)
    task = step.entry.task.replace("\\", "\\\\").replace('"""', r"\"\"\"").replace("\0", r"\0")
    lines = [line and f"    {line}" for line in task.splitlines()]
    text = "\n".join(lines).lstrip()
    closing = "\n    " if len(lines) > 1 or text.endswith('"') else ""
    return f'def {step.call}:\n    """{text}{closing}"""\n{body.text(step.parameters)}'.rstrip()


def checks_of(step: StepCell, contents: Contents, shared: Collection[str]) -> Checks:
    """In the sandbox the tests had their own variables. Here they get their own of those in `shared`."""
    tests = strict_tests(step.tests)
    free = free_names(tests)
    has_before = bool(step.in_place) and "before" in free and "before" not in step.entry.inputs
    known = contents.bound_above(step).union(step.entry.outputs)
    own = bound_names(tests).union(["before"] if has_before else [])
    values = {name for name in free if name in known and name not in contents.imports} - own
    private = own.intersection(shared) | values.intersection({*shared, *changed_names(parse(tests))})
    private -= {name for name, what in imported(tests).items() if contents.imports.get(name, what) == what}
    names = {name: fresh_name(f"{name}_{step.number.suffix}", contents.words) for name in sorted(private)}

    copies = {name: f"copy_for_checks({name})" for name in step.in_place}
    ahead = keep_before(names.get("before", "before"), copies) if has_before else ""
    given = [name for name in names if name in free and not (has_before and name == "before")]
    setup = "\n".join(f"{names[name]} = copy_for_checks({name})" for name in given)
    return Checks(ahead, setup, renamed(tests, names))


def verification(step: StepCell) -> str:
    """The call that holds a document to its `--verifier`s."""
    return f'verified({step.entry.outputs[0]}, "{step.entry.kind}", {", ".join(step.verifiers)})'


def all_helpers_for(source: str) -> list[str]:
    verifying = [source_of(problems_in), source_of(verified)] if "verified" in free_names(source) else []
    return [*helpers_for(source), *verifying]
