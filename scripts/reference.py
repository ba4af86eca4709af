"""Print docs/reference.md from the code: python scripts/reference.py > docs/reference.md"""

import inspect
import re

import click

import agentnb
from agentnb.cell import check, flags
from agentnb.checks.expectation import Expectation
from agentnb.cli import main
from agentnb.cli.prompts import PURPOSES
from agentnb.record import RunWarning
from agentnb.settings import DEFINITIONS, explain
from agentnb.verifiers.code.warnings import strict_rejection

# The code has only the names of these two, and tests/docs/test_reference.py holds both lists to it.
RUN = {
    "status reason": '"passed", "answered" (in words), "failed" or "interrupted", and why',
    "outputs": "The results by name",
    "value": "The answer to a question, or the only result",
    "code": "The passing code, or else the best attempt's",
    "summary": "The model's words, or a plan's write-up",
    "readings": "Other readings, each with `text`, `code` and `value`",
    "assumptions question": "What the model assumed, and what it asked",
    "used": "The variables that the code read",
    "attempts": "Each with `code`, `output`, `failures`, `passed`, `seconds` and `queries`",
    "warnings": "Each with `kind`, `message` and suggested `checks`",
    "strength": "The score: damages `caught` and `tried`, and `suggestions`",
    "suggested": "The checks from `suggest`",
    "written": "The files that `write` kept",
    "steps": "The run of each step of a plan",
    "sent": "The messages of each call to the model",
    "calls tokens usage": "What it cost",
}
WARNINGS = {
    "weak-tests": "The tests would miss a damage",
    "unchecked": "There were no tests",
    "vacuous": "The tests pass before any code has run",
    "edited-by-tests": "The tests changed the result",
    "unconfirmed": "The tests ran beside the code",
    "unaudited": "The audit did not finish",
    "ignores-inputs": "The result does not follow the inputs",
    "unstable": "The same inputs gave another result",
    "copies-tests": "The code uses a value that only the tests name",
    "disagreement": "A second solution differs, or a check from the model fails",
    "drift": "A table is no longer like its baseline",
    "misread-dates": "Dates or times were read against their own form",
    "unseen-rows": "Your connection may have rows that the code cannot see",
    "repeated-draw": "A random SQL statement was repeated, and gave the same rows",
    "lost-values": "A call lost values, changed them or took them from the wrong rows",
    "multiplied-rows": "A join repeated rows",
    "expectation": "A check after `warn()` does not hold",
    "no-baseline": "`verify` found no baseline",
    "accepted": "Drift was accepted as the step ran",
    "repaired": "The model changed stored code that failed",
    "unmended": "The model revised its result, but the revision failed",
    "disputed": "Tests that a model had drafted were drafted again",
    "timed-out": "Earlier code ran out of time, so this code may do less",
    "given-up": "A plan went on without a step that failed",
    "sampled": "The sandbox had only a sample",
    "edits-input": "The code changed its copy of your variable",
    "applied-twice": "The variable may already hold this change",
    "not-written": "A file under `--write` did not come out",
    "earlier-files": "Files of an earlier run lie beside this one's",
    "not-sent": "A document's author did not see all of an input",
    "edits-check": "A fix changes a file that its check relies on",
    "names-tests": "A fix refers to the test runner",
    "versions": "The sandbox's libraries or options differ from the kernel's",
    "prompt-cut": "The endpoint read only part of the prompt",
    "store": "The store could not be used, or the step holds a secret",
}

PAGE = """\
# Reference

<!-- Written by scripts/reference.py. -->

## Flags

These go on the first line of `%%agent`, and so does any [setting](#settings). `%%check` takes {check_flags}.

{flags}

## Settings

Give a setting in one of these ways. The first that is given wins.

1. A flag or a keyword: `%%agent --max-iters 3`, `solve(..., max_iters=3)`.
2. A trait: `%config AgentNB.max_iters = 3`, also in `ipython_config.py`.
3. A variable: `AGENTNB_MAX_ITERS=3`.

A switch is turned off as in `--no-audit`. Times and sizes take a unit, as in `5min` and `512MB`.

{settings}

## %agent commands

{magics}

## Command line

A command exits with 0 on success, 1 if a check fails, and 2 if it could not run. `--help` says more.

{commands}

## Python API

The package exports {public}. Also public are `agentnb.record.from_json`, and
`ExpectationFailed`, `ExpectationWarning` and `Problem` in `agentnb.checks`. All else is internal.

{functions}

A broken endpoint, sandbox or test raises `AgentError`. Otherwise both return a `Run`:

{run}

## expect

{expect}

## Warnings

`strict` fails a pass that has one of these, or a plan that gave up a step or left its file unwritten:

{strict}

These only warn:

{others}

## Templates

Every prompt is a Jinja template. `agentnb prompts --copy NAME` copies one to `.agentnb/prompts/`, where
your edits take its place. If you use a variable that it lacks, the error lists those that it has. None holds
hidden tests, or values that `share` withholds.

{templates}
"""


def table(header, rows):
    return "\n".join(" | ".join(row) for row in [header, ["---"] * len(header), *rows])


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def sentence(text):
    return text[0].upper() + text[1:]


def first_paragraph(documented):
    return " ".join(documented.split("\n\n")[0].split())


def signature(function):
    """Without `self` and the annotations."""
    found = inspect.signature(function)
    kept = [each.replace(annotation=each.empty) for name, each in found.parameters.items() if name != "self"]
    return f"{function.__name__}{found.replace(parameters=kept, return_annotation=found.empty)}"


def cell_flags():
    for action in flags.parser()._actions:
        if action.dest not in DEFINITIONS:
            value = action.metavar or "/".join(action.choices or ())
            yield code(f"{', '.join(action.option_strings)} {value}".strip()), action.help


def settings():
    for name, definition in DEFINITIONS.items():
        yield code(name, *filter(None, [definition.metadata["short"]])), explain(name)


def commands(group, prefix):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
            continue
        arguments = [each.metavar or each.name.upper() for each in command.params if _is_argument(each)]
        options = [each for each in command.params if not _is_argument(each)]
        # `verify --repair` and `--timeout` are its own, though settings have those names.
        takes_settings = any(each.name == "model" for each in options)
        own = [each for each in options if not (takes_settings and each.name in DEFINITIONS)]
        summary = first_paragraph(command.help) + " It takes settings as flags." * takes_settings
        yield f"### {' '.join([prefix, name, *arguments])}\n\n{summary}"
        if own:
            yield "\n".join(f"- {code(_spelling(each))}: {each.help}" for each in own)


def _is_argument(parameter):
    return isinstance(parameter, click.Argument)


def _spelling(option):
    value = "" if option.is_flag else option.metavar or option.type.name.upper()
    return f"{option.opts[0]} {value}".strip()


def checks():
    for name, method in vars(Expectation).items():
        if not name.startswith("_"):
            yield code(signature(method)), first_paragraph(method.__doc__)


def warnings(is_strict):
    kinds = [kind for kind in WARNINGS if bool(strict_rejection([RunWarning(kind, "")])) == is_strict]
    return table(["Kind", "Meaning"], [(code(kind), WARNINGS[kind]) for kind in kinds])


def page():
    magics = re.findall(r"(?m)^ +(%agent .*?)  +(.*)", flags.help_text())
    return PAGE.format(
        check_flags=code(*re.findall(r"(?m)^ +(--\S+)", check.HELP.rpartition("\n\n")[2])),
        flags=table(["Flag", "Meaning"], cell_flags()),
        settings=table(["Setting", "Meaning"], settings()),
        magics=table(["Command", "What it does"], [(code(line), sentence(does)) for line, does in magics]),
        commands="\n\n".join(commands(main, "agentnb")),
        public=code(*agentnb.__all__),
        functions="\n\n".join(
            f"`agentnb.{signature(function)}`\n\n{first_paragraph(function.__doc__)}"
            for function in (agentnb.solve, agentnb.produce)
        ),
        run=table(["Attribute", "Value"], [(code(*names.split()), value) for names, value in RUN.items()]),
        expect=table(["Check", "Meaning"], checks()),
        strict=warnings(is_strict=True),
        others=warnings(is_strict=False),
        templates=table(["Template", "Purpose"], [(code(n), sentence(why)) for n, why in PURPOSES.items()]),
    )


if __name__ == "__main__":
    print(page(), end="")
