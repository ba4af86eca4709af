"""The tests of one cell, visible and hidden, with the cell's own line numbers."""

import ast
import warnings
from dataclasses import dataclass
from functools import cached_property

from agentnb.cell.mistakes import mistakes
from agentnb.cell.statements import is_check, is_test
from agentnb.cell.syntax import FILENAME, parse
from agentnb.errors import AgentError

__all__ = ["BY_THE_MODEL", "Suite", "is_check", "is_test"]

BY_THE_MODEL = "# Written by the model"  # as the first line of tests. Without it they are the user's


@dataclass(frozen=True)
class Suite:
    """Both parts are padded with blank lines, so that their line numbers are the cell's."""

    tests: str = ""
    hidden: str = ""

    @classmethod
    def of(cls, tests: str, hidden: str = "", first_line: int = 1) -> "Suite":
        """Raises AgentError, with the line, for tests that could not give a true verdict."""
        hidden_line = first_line + tests.count("\n") + (not tests.endswith("\n") and bool(tests))
        suite = cls(
            "\n" * (first_line - 1) + tests.rstrip() + "\n" if tests.strip() else "",
            "\n" * (hidden_line - 1) + hidden.rstrip() + "\n" if hidden.strip() else "",
        )
        for part in (suite.tests, suite.hidden):
            _compile(part)
        if found := next(mistakes(parse(suite.source)), None):
            raise _mistake(suite.source, *found)
        if suite and not suite.checks:
            raise AgentError(
                f"Line {suite.statements[0].lineno}: the tests hold no check that could fail. "
                "Add an `assert` about the result, an `expect(...)` or a `def test_...`."
            )
        return suite

    def __bool__(self) -> bool:
        return bool(self.statements)

    @property
    def is_models(self) -> bool:
        return self.tests.lstrip().startswith(BY_THE_MODEL)

    @property
    def source(self) -> str:
        return self.tests + self.hidden[self.tests.count("\n") :]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return parse(self.source).body

    @cached_property
    def checks(self) -> list[ast.stmt]:
        return [statement for statement in self.statements if is_check(statement)]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for statement in self.statements for node in ast.walk(statement)]

    def hides(self, line: int) -> bool:
        return line > self.tests.count("\n")

    @cached_property
    def texts(self) -> dict[int, str]:
        """Each statement as people name it, by its line: its source, or a test's name."""
        lines = self.source.split("\n")
        return {
            s.lineno: getattr(s, "name", None) or "\n".join(lines[s.lineno - 1 : s.end_lineno]).strip()
            for s in self.statements
        }

    def __reduce__(self) -> tuple[type["Suite"], tuple[str, str]]:
        return Suite, (self.tests, self.hidden)  # without the cached trees, which differ between Pythons


def _compile(source: str) -> None:
    try:
        tree = parse(source)
        with warnings.catch_warnings(action="ignore"):
            compile(tree, FILENAME, "exec")
    except SyntaxError as error:
        raise _mistake(source, error.lineno or 1, f"the tests are not valid Python: {error.msg}") from None


def _mistake(source: str, line: int, problem: str) -> AgentError:
    text = [*source.split("\n"), ""][line - 1].strip()
    return AgentError(f"Line {line}: {problem}.\n    {text}")
