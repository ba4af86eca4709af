"""The first line of a `%%agent` cell, and the help that describes it."""

import argparse
import difflib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import Any, Literal, NoReturn

from agentnb.errors import AgentError
from agentnb.settings import DEFINITIONS, explain, is_switch
from agentnb.text.words import as_name

_DESCRIPTION = """\
Write a task and its tests; get back code that was seen to pass them in a sandbox.

    %%agent
    Mean body mass per species in `penguins`, as a table `mass`.
    ---
    expect(mass).rows(3).no_nulls()
    --- hidden
    assert mass.body_mass_g.max() > 5000

Names that the tests use and the notebook lacks are the outputs. Variables that the tests use or the
task names go in as copies. The model knows the notebook's other tables and functions, and code gets
those that it reads. With no tests, the model writes them first; a task that names no result is a
question, and its answer is the cell's value. With --plan, the text is a goal for several steps.

    %agent insert [N]        put the last run's code, or attempt N's, in a new cell
    %agent retry [hint]      carry on from the last run
    %agent apply             bind the changes that the last run would make to your variables
    %agent accept [STEP]     make the last run's tables, or that step's, the baseline for drift
    %agent fix [flags]       repair the last cell that raised
    %agent explain [words]   ask about the last plain cell and its output
    %agent remember TEXT     add a definition, which is sent with every task
    %agent status            show the endpoint, the sandbox and the limits
    %agent stop              stop this kernel's sandbox"""


@dataclass(frozen=True)
class Flags:
    inputs: list[str]
    outputs: list[str]
    files: list[str]
    write: list[str]
    env: list[str]
    hosts: list[str]
    verifiers: list[str]
    produce: str
    missing_tests: Literal["write", "draft", "skip"]
    plan: bool
    insert: bool
    no_raise: bool
    settings: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AgentError(f"Line 1: {message}. See `%%agent?`.")


def _names(text: str) -> list[str]:
    return [name.strip("` ") for name in text.split(",") if name.strip()]


@cache
def parser() -> argparse.ArgumentParser:
    line = _Parser(
        "%%agent",
        usage=argparse.SUPPRESS,
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=104, max_help_position=30),
        add_help=False,
        allow_abbrev=False,
    )
    add = line.add_argument_group("this cell").add_argument
    names: dict[str, Any] = {"action": "extend", "type": _names, "default": [], "metavar": "NAME"}
    hosts: dict[str, Any] = names | {"metavar": "HOST:PORT"}
    add("-i", "--input", dest="inputs", **names, help="Pass this variable too.")
    add(
        "-o",
        "--output",
        dest="outputs",
        **names,
        help="Make this variable; if it exists, change it in place.",
    )
    add(
        "--file",
        dest="files",
        action="append",
        default=[],
        metavar="PATH",
        help="Grant a file, folder or glob. {name} is that variable's value.",
    )
    add(
        "--write",
        action="append",
        default=[],
        metavar="PATH",
        help="Keep the files that the passing code writes at or under this path, or {name}.",
    )
    add("--env", **names, help="Grant an environment variable. Its value is masked.")
    add(
        "--allow-host",
        dest="hosts",
        **hosts,
        help="Grant HTTP and HTTPS to one place.",
    )
    add("--plan", action="store_true", help="The text is a goal: have the model plan steps, and write it up.")
    add("--insert", action="store_true", help="After a pass, put the code in a new cell.")
    add("--no-raise", action="store_true", help="Let Run All go on after a failed run.")
    mode: dict[str, Any] = {"dest": "missing_tests", "action": "store_const", "default": "write"}
    add("--no-tests", const="skip", **mode, help="Only repair exceptions; the result is unchecked.")
    add("--draft-tests", const="draft", **mode, help="Have the model write tests for you to edit, and stop.")
    add(
        "--produce",
        choices=("json", "text"),
        default="",
        help="The model writes the answer itself, not code.",
    )
    add(
        "--verifier",
        dest="verifiers",
        **names,
        help="With --produce: a JSON Schema, pydantic model or function.",
    )

    add = line.add_argument_group(
        "settings (also `%%config AgentNB.max_iters = 3` or AGENTNB_MAX_ITERS)"
    ).add_argument
    for name, definition in DEFINITIONS.items():
        spellings = filter(None, [definition.metadata["short"], f"--{name.replace('_', '-')}"])
        how: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction} if is_switch(name) else {"metavar": "X"}
        )
        add(*spellings, dest=name, help=explain(name), **how)
    return line


def spellings() -> list[str]:
    return [spelling for action in parser()._actions for spelling in action.option_strings]


def help_text() -> str:
    return f"{_DESCRIPTION}\n\n{parser().format_help().replace('%%', '%')}"


def parse_flags(line: str) -> Flags:
    words = [_respelled(word) for word in _split(line)]
    parsed, unknown = parser().parse_known_args(words)
    if unknown and unknown[0].startswith("-"):
        close = difflib.get_close_matches(unknown[0].partition("=")[0], spellings(), 1)
        hint = f"Did you mean {close[0]}?" if close else "See `%%agent?`."
        raise AgentError(f"Line 1: there is no flag {unknown[0].partition('=')[0]}. {hint}")
    if unknown:
        raise AgentError(
            f"Line 1 takes only flags, not {unknown[0]!r}. "
            "Start the task on line 2, and quote a value that has spaces."
        )
    given = vars(parsed)
    settings = {name: given.pop(name) for name in DEFINITIONS}
    given |= {names: [as_name(name) for name in given[names]] for names in ("inputs", "outputs")}
    return Flags(**given, settings=settings)


def line_of(flags: Flags) -> str:
    """Write out the grants, inputs and settings, so that `parse_flags` reads them back."""
    named = {"-i": flags.inputs, "--file": flags.files, "--write": flags.write}
    named |= {"--env": flags.env, "--allow-host": flags.hosts}
    words = [word for flag, values in named.items() for value in values for word in (flag, value)]
    for name, value in flags.settings.items():
        if value is not None:
            flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            words += [flag] if is_switch(name) else [flag, value]
    return shlex.join([*words, *["--no-raise"] * flags.no_raise])


def _split(line: str) -> Iterator[str]:
    """As a shell would, except that a backslash is part of a Windows path."""
    lexer = shlex.shlex(line.translate(str.maketrans("\u201c\u201d\u201e\u00a0", '""" ')), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    lexer.whitespace += "\N{IDEOGRAPHIC SPACE}"
    try:
        yield from takewhile(lambda word: not word.startswith("#"), lexer)
    except ValueError:
        raise AgentError("Line 1: a quote is not closed. Start the task on line 2.") from None


def _respelled(word: str) -> str:
    """`--max_iters`, and a dash that an editor made of two hyphens."""
    name, equals, value = word.partition("=")
    flag = name.replace("\u2014", "--").replace("\u2013", "--").replace("_", "-")
    return flag + equals + value if flag in spellings() else word
