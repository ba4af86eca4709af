"""Tab completion in our cells: flags on the first line, variables in the task, checks in the tests."""

import re
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.check import FLAGS
from agentnb.cell.flags import spellings
from agentnb.settings import DEFINITIONS

_COMMANDS = ("accept", "apply", "explain", "fix", "insert", "remember", "retry", "status", "stop")
_TAKE_NAMES = ("-i", "--input", "-o", "--output", "--verifier")
_CHOICES = {
    "--produce": ("json", "text"),
    **{f"--{name}": d.metadata["choices"] for name, d in DEFINITIONS.items() if d.metadata["choices"]},
}
_TESTS_HAVE_BEGUN = re.compile(r"^\s*(---|assert\b|expect\(|def test_|with pytest\.)", re.MULTILINE)


class Matcher:
    """For IPython's matcher API, version 2."""

    matcher_api_version = 2
    matcher_identifier = "agentnb"
    matcher_priority = 200  # ahead of IPython's own, so that it can silence them

    def __init__(self, shell: InteractiveShell) -> None:
        self.__qualname__ = self.matcher_identifier
        self._shell = shell

    def __call__(self, context: "completer.CompletionContext") -> Mapping[str, Any]:
        line = context.text_until_cursor
        typed = "\n".join([*context.full_text.split("\n")[: context.cursor_line], line]).lstrip()
        word = re.split(r"\W", line)[-1]
        if re.fullmatch(r"\s*%agent\s+\w*", line):
            return _offer(_COMMANDS, word, "keyword")
        if not re.match(r"%%(agent|check)\s", typed):
            return {"completions": []}
        is_check = typed.startswith("%%check")
        if "\n" not in typed:
            return (
                _offer(FLAGS, line.split(" ")[-1], "param") if is_check else self._on_first_line(line, word)
            )
        if not _TESTS_HAVE_BEGUN.search(typed):  # code is left to IPython
            return {"completions": []} if is_check else _offer(self._variables(), word, "instance")
        if re.match(r"\s*expect\(", line) and _continues_a_chain(line):
            from agentnb.checks.expectation import Expectation

            return _offer((name for name in vars(Expectation) if name[0] != "_"), word, "function")
        if line.removesuffix(word).endswith("."):
            return {"completions": []}
        return _offer([*self._variables(), "approx", "expect", "pytest"], word, "instance", alone=False)

    def _on_first_line(self, line: str, word: str) -> Mapping[str, Any]:
        *_, previous, last = re.split(r"[\s=]+", line)
        if previous in _TAKE_NAMES:
            return _offer(self._variables(), word, "instance")
        if previous in _CHOICES:
            return _offer(_CHOICES[previous], word, "keyword")
        return _offer(() if previous in ("--file", "--write") else spellings(), last, "param")

    def _variables(self) -> list[str]:
        return [
            name
            for name, value in list(self._shell.user_ns.items())
            if not (
                name.startswith("_") or name in self._shell.user_ns_hidden or isinstance(value, ModuleType)
            )
        ]


def _continues_a_chain(line: str) -> bool:
    return bool(re.search(r"\)\.\w*$", line)) and line.count("(") == line.count(")")


def _offer(choices: Iterable[str], typed: str, kind: str, *, alone: bool = True) -> Mapping[str, Any]:
    found = [completer.SimpleCompletion(choice, type=kind) for choice in choices if choice.startswith(typed)]
    return {"completions": found, "matched_fragment": typed, "suppress": alone}


def install(shell: InteractiveShell) -> None:
    if hasattr(completer, "SimpleCompletion"):  # IPython 8.6 and later
        matchers: list[Any] = shell.Completer.custom_matchers
        matchers[:] = [
            *(m for m in matchers if getattr(m, "matcher_identifier", "") != "agentnb"),
            Matcher(shell),
        ]
