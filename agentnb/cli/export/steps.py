"""A step as a function, and its tests as ordinary statements. Both kinds of export are made of these."""

import ast
from collections.abc import Collection
from dataclasses import dataclass

from agentnb.cell.plain import helpers_for, keep_before, source_of, strict_tests
from agentnb.cell.source import (
    bound_names,
    enclosed,
    fresh_name,
    imported,
    indented,
    renamed,
    statements,
)
from agentnb.cell.syntax import changed_names, free_names, parse
from agentnb.cli.export.plan import Plan, Step
from agentnb.cli.export.verified import verified
from agentnb.verifiers.document.problems import problems_in


@dataclass(frozen=True)
class Checks:
    ahead: str  # runs before the step's code
    setup: str  # runs right after it
    tests: str


def function_of(step: Step, plan: Plan, code: str) -> str:
    """Like the sandbox, it leaves its arguments as they were."""
    edited = step.parameters if step.entry.edits_inputs else step.in_place
    copies = [f"{name} = {_copy(name, plan)}" for name in edited if name not in plan.imports]
    returns = f"return {', '.join(step.entry.outputs)}" if step.entry.outputs else ""
    if not returns and (parts := statements(code)) and isinstance(parts[-1].node, ast.Expr):
        code, returns = "\n".join(part.text for part in parts[:-1]), f"return {ast.unparse(parts[-1].node)}"
    body = "\n".join(filter(None, [*copies, enclosed(code, step.parameters), returns]))
    task = step.entry.task.replace("\\", "\\\\").replace('"""', r"\"\"\"").replace("\0", r"\0")
    lines = [line and f"    {line}" for line in task.splitlines()]
    text = "\n".join(lines).lstrip()
    closing = "\n    " if len(lines) > 1 or text.endswith('"') else ""
    return f'def {step.call}:\n    """{text}{closing}"""\n{indented(body)}'.rstrip()


def checks_of(step: Step, plan: Plan, shared: Collection[str]) -> Checks:
    """In the sandbox the tests had their own variables. Here they get their own of those in `shared`."""
    tests = strict_tests(step.tests)
    free = free_names(tests)
    has_before = bool(step.in_place) and "before" in free and "before" not in step.entry.inputs
    known = plan.bound_above(step).union(step.entry.outputs)
    own = bound_names(tests).union(["before"] if has_before else [])
    values = {name for name in free if name in known and name not in plan.imports} - own
    private = own.intersection(shared) | values.intersection({*shared, *changed_names(parse(tests))})
    private -= {name for name, what in imported(tests).items() if plan.imports.get(name, what) == what}
    names = {name: fresh_name(f"{name}_{step.number}", plan.words) for name in sorted(private)}

    copies = {name: _copy(name, plan) for name in step.in_place}
    ahead = keep_before(names.get("before", "before"), copies) if has_before else ""
    given = [name for name in names if name in free and not (has_before and name == "before")]
    setup = "\n".join(f"{names[name]} = {_copy(name, plan)}" for name in given)
    return Checks(ahead, setup, renamed(tests, names))


def _copy(name: str, plan: Plan) -> str:
    """A lazy table or a connection cannot be copied, and only a kernel could tell if this is one."""
    if plan.words.isdisjoint(["duckdb", "pyspark", "spark", "sqlite3"]):
        return f"deepcopy({name})"
    return f'{name} if {{"explain", "cursor"}} & {{*dir(type({name}))}} else deepcopy({name})'


def verification(step: Step) -> str:
    """The call that holds a document to its `--verifier`s."""
    return f'verified({step.entry.outputs[0]}, "{step.entry.kind}", {", ".join(step.verifiers)})'


def all_helpers_for(source: str, known: Collection[str] = ()) -> list[str]:
    has_verifier = "verified" in free_names(source) and "verified" not in known
    return [
        *helpers_for(source, known),
        *([source_of(problems_in), source_of(verified)] if has_verifier else []),
    ]
