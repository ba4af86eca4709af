"""A `%%check` cell: the user's own code, and its tests."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from IPython.core.inputtransformer2 import TransformerManager

from agentnb.cell.flags import Flags, parse_flags
from agentnb.cell.parse import RULE, lines_of, suite_from
from agentnb.cell.statements import children, is_expectation, is_fixture, is_test, name_of
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import tree_of, tree_or_none
from agentnb.errors import AgentError

HELP = """\
Run your own code as a plain cell, and check it. It needs no model and no sandbox.

    %%check
    clean = raw.dropna(subset=["id"]).merge(regions, on="city")
    ---
    expect(clean).rows(len(raw)).unique("id")

The tests are those of `%%agent`, and get copies of your variables. `before.df` is `df` as it was
before the code ran. With tests alone, the cell checks tables that exist. With code alone, it shows
what became of the rows, any doubt, and drift. A failure raises, and `%agent fix` mends the code.

    --strict           Also fail on a warning that puts the result or the tests in question.
    --no-audit         Run the tests once, and not again on damaged copies for their score.
    --no-raise         Let Run All go on after a failed check.
    --timeout X        Under --strict, the time for the audit.
    --store X          The folder of the baselines."""
FLAGS = ("--audit", "--no-strict", *re.findall(r"(?m)^ +(--\S+)", HELP.rpartition("\n\n")[2]))

_CELL = re.compile(
    r"(?P<above>(?:[ \t]*(?:#.*|%%time[ \t]*)?\r?\n)*)[ \t]*%%check(?!\S)(?P<line>.*)\n?(?P<body>(?s:.*))"
)


@dataclass(frozen=True)
class CheckCell:
    above: str  # comments, or `%%time`
    line: str
    code: str
    tests: list[str]  # the rest of its lines

    @property
    def plain(self) -> str:
        """The plain cell that it runs as."""
        return self.above + self.code

    @property
    def python(self) -> str:
        """The code with its magics as calls, on the cell's own lines."""
        return _as_python("\n" * self.above.count("\n") + self.code)

    def flags(self) -> Flags:
        for word in takewhile(lambda word: not word.startswith("#"), self.line.split()):
            if word.startswith("-") and (flag := word.partition("=")[0]).replace("_", "-") not in FLAGS:
                raise AgentError(f"Line 1: `%%check` has no flag {flag}. It has {', '.join(FLAGS[2:])}.")
        try:
            return parse_flags(self.line)
        except AgentError as error:
            raise AgentError(str(error).replace("%%agent", "%%check").replace("the task", "code")) from None

    def suite(self) -> Suite:
        """Raises AgentError, with the line, for tests that could not give a true verdict."""
        suite = suite_from(self.tests, self.above.count("\n") + self.code.count("\n") + 2)
        for line, name in _counted_against_itself(suite):
            raise AgentError(
                f"Line {line}: this always passes, since both are `{name}` after the code has run. "
                f"For the table as it was, write `len(before.{name})`."
            )
        return suite


def split_check_cell(source: str) -> CheckCell | None:
    """Tell the code from the tests. This never raises: IPython reports code that is not valid."""
    if not (match := _CELL.match(source)):
        return None
    lines = lines_of(textwrap.dedent(match["body"]).rstrip())
    rules = [n for n, line in enumerate(lines) if RULE.fullmatch(line)]
    # One that cuts the code short lies inside a string.
    ends = (n for n in (*rules, len(lines)) if tree_or_none(_as_python("\n".join(lines[:n]))))
    end = next(ends, [*rules, len(lines)][0])
    if end == len(lines) or "hidden" in lines[end].lower():
        end -= _closing_tests(_as_python("\n".join(lines[:end])))
    code = "".join(f"{line}\n" for line in lines[:end])
    return CheckCell(match["above"], match["line"].strip(), code, lines[end:])


def as_plain(source: str) -> str:
    """Any cell, less the line and the tests of a `%%check`."""
    return cell.plain if (cell := split_check_cell(source)) else source


def earlier_names(suite: Suite) -> list[str]:
    """The variables that the tests read as they were before the code ran: `df` in `before.df`."""
    nodes = (node for node in suite.nodes if isinstance(node, ast.Attribute))
    return sorted({node.attr for node in nodes if getattr(node.value, "id", "") == "before"})


def _as_python(code: str) -> str:
    """The first line stands for the magic's, and keeps IPython from dropping blank lines."""
    try:
        return str(TransformerManager().transform_cell(f"#\n{code}"))
    except Exception:  # IPython's tokenizer can raise anything
        return f"#\n{code}"


def _closing_tests(python: str) -> int:
    """Count the last lines, if they do nothing but check. Whatever else they did would be done to copies."""
    tests = takewhile(lambda node: _only_checks(node) and not node.col_offset, tree_of(python).body[::-1])
    starts = [part.lineno for test in tests for part in (test, *getattr(test, "decorator_list", ()))]
    return python.count("\n") - min(starts) + 1 if starts else 0


def _only_checks(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return is_expectation(call) or name_of(call).startswith("assert")
        case ast.FunctionDef() | ast.ClassDef():
            return is_test(statement) or is_fixture(statement)
        case ast.With(items=[item]):
            return name_of(item.context_expr) in ("raises", "warns")
        case ast.For() | ast.If():
            return all(map(_only_checks, children(statement)))
    return isinstance(statement, ast.Assert)


def _counted_against_itself(suite: Suite) -> Iterator[tuple[int, str]]:
    """Find `expect(df).rows(len(df))`, which is meant for a change in place."""
    for node in suite.nodes:
        match node:
            case ast.Call(ast.Attribute(chain, "rows"), [ast.Call(ast.Name("len"), [ast.Name(name)])]):
                text = ast.unparse(chain)
                if text.startswith(f"expect({name})") and ".where(" not in text:
                    yield node.lineno, name
