"""Split a cell's body into the task, the tests and the hidden tests."""

import ast
import difflib
import re
import textwrap
from dataclasses import dataclass

from agentnb.cell.suite import Suite, is_check
from agentnb.cell.syntax import tree_or_none
from agentnb.errors import AgentError
from agentnb.text.words import is_unspaced

MAX_CHARACTERS = 200_000

# Editors and chat windows turn three hyphens into a dash, and an input method into wider signs.
RULE = re.compile(
    r"\s*(?:#+\s*(?=[-\u2014\u2013]+\s*hidden))?(?:[-\uff0d\u30fc]{3,}|[\u2014\u2013]-*)\s*"
    r"(?P<word>hidden(?: (?:test|check)s?)?|(?:test|check)s?)?:?[\s\u2014\u2013-]*",
    re.I,
)
_HIDDEN_HEADING = re.compile(r"\s*#\W*(begin )?hidden(\W*|[ _-]+(test|check|assert|case).*)", re.I)
_BULLET = re.compile(r"(?P<indent>\s*)(?:[-*+\u2022]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(`?)(?P<text>.+?)\2\s*")
_FENCE = re.compile(r"\s*(```+|~~~+)\s*\w*\s*")
_LOOKS_LIKE_CHECK = re.compile(
    r"\s*(assert\b.*[=<>(\[]|expect\(|def test_|with pytest\.|@pytest\.|[\w.]*assert_\w+\()"
)


@dataclass(frozen=True)
class Cell:
    task: str
    suite: Suite


def parse_cell(body: str, first_line: int = 2) -> Cell:
    """`first_line` is the body's line number in the cell, whose line 1 is the magic."""
    if len(body) > MAX_CHARACTERS:
        raise AgentError(
            f"The cell is over {MAX_CHARACTERS:,} characters. Put data in a variable and name it in the task."
        )
    lines = lines_of(body)
    end = next((n for n, line in enumerate(lines) if _starts_hidden(line)), len(lines))
    rule = _tests_rule(lines[:end], [n for n, line in enumerate(lines[:end]) if RULE.fullmatch(line)])
    start = _closing_tests(lines[:end], first_line) if rule is None else rule

    task = "\n".join(lines[:start]).strip()
    if not task:
        raise AgentError(
            "The cell has no task. Say what you want in words, then `---`, then the tests. "
            "To run tests alone, with no model, start the cell with `%%check`."
        )
    return Cell(task, suite_from(lines[start:], first_line + start))


def suite_from(lines: list[str], first_line: int) -> Suite:
    """The tests of a cell, from their rule on if they have one."""
    end = next((n for n, line in enumerate(lines) if _starts_hidden(line)), len(lines))
    code = ["" if n in (0, end) and RULE.fullmatch(line) else line for n, line in enumerate(lines)]
    return _suite(as_python(code[:end]), as_python(code[end:]), first_line)


def _suite(tests: str, hidden: str, first_line: int = 1) -> Suite:
    suite = Suite.of(tests, hidden, first_line)
    lines = suite.tests.split("\n")
    for n, line in enumerate(lines):
        if _HIDDEN_HEADING.fullmatch(line) and not _is_in_a_string(n + 1, suite):
            raise AgentError(
                f"Line {n + 1}: a comment hides nothing, so the model would see the tests below it. "
                f"Write `--- hidden`, or reword the comment.\n    {line.strip()}"
            )
    return suite


def _is_in_a_string(line: int, suite: Suite) -> bool:
    return any(isinstance(n, ast.Constant) and n.lineno < line <= (n.end_lineno or 0) for n in suite.nodes)


def as_python(lines: list[str]) -> str:
    """Tests as they were pasted, without fences, rules, bullets or a common indent, line for line."""
    text = textwrap.dedent("".join(f"{line}\n" for line in lines))
    tree = tree_or_none(text)
    if tree and not any(map(_has_a_sign, tree.body)):  # then any fence or rule is inside a string
        return text
    plain = (
        "" if _FENCE.fullmatch(line) or RULE.fullmatch(line) else _unbulleted(line.replace("\u00a0", " "))
        for line in lines
    )
    return textwrap.dedent("".join(f"{line}\n" for line in plain))


def _has_a_sign(statement: ast.stmt) -> bool:
    """`- expect(out).rows(3)` is valid Python."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.UnaryOp | ast.Starred)


def _unbulleted(line: str) -> str:
    if not (item := _BULLET.fullmatch(line)):
        return line
    text = item["text"]
    return (
        item["indent"] + text
        if _meant_as_check(text) or (text.startswith("assert ") and tree_or_none(text))
        else line
    )


def _tests_rule(lines: list[str], rules: list[int]) -> int | None:
    """The rule that starts the tests. Earlier ones, with prose after them, are the task's own Markdown."""
    blanked = ["" if n in rules else line for n, line in enumerate(lines)]
    for rule in rules[:-1]:
        tree = tree_or_none(as_python(blanked[rule:]))
        if tree and not any(map(_is_prose, tree.body)):
            return rule
        if any(_LOOKS_LIKE_CHECK.match(_unbulleted(line)) for line in lines[rule : rules[-1]]):
            return rule
    return rules[-1] if rules else None


def _is_prose(statement: ast.stmt) -> bool:
    """Words that happen to parse, such as `Deduplicate` or `Note: sorted`."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    return isinstance(statement, ast.Expr) and not isinstance(statement.value, ast.Call)


def _closing_tests(lines: list[str], first_line: int) -> int:
    """Where the tests start when there is no rule: the closing lines that read as Python and hold a check."""
    start = len(lines)
    for candidate, line in enumerate(lines):
        is_first = not "".join(lines[:candidate]).strip()
        opens_with_heading = is_first and line.lstrip()[:1] in ("", "#")
        if opens_with_heading or not line.strip() or _is_aside(line, is_first):
            continue
        tree = tree_or_none(as_python(lines[candidate:]))
        if tree and any(map(_is_clear_check, tree.body)) and not any(map(_is_prose, tree.body)):
            start = candidate
            break
    # A check with a typo would otherwise pass for the task's last words, and never run.
    fenced = False
    for n, line in enumerate(lines[:start]):
        fenced ^= bool(_FENCE.fullmatch(line))
        if _meant_as_check(_unbulleted(line)) and not (fenced and start < len(lines)):
            Suite.of(as_python(lines[n:]), "", first_line + n)
            return n
    return start


def _is_aside(line: str, is_first: bool) -> bool:
    """Whether it is prose. "Sort (descending)" parses as a call, and so may a sentence with no spaces."""
    word, space, rest = line.strip().partition(" ")
    is_capital = word.isidentifier() and not (word[0].islower() or word[0] == "_")
    is_unspaced_task = is_first and any(map(is_unspaced, line)) and not _LOOKS_LIKE_CHECK.match(line)
    return is_unspaced_task or bool(is_capital and space and rest.lstrip().startswith("("))


def _is_clear_check(statement: ast.stmt) -> bool:
    """A lone `f(df, n=3)` after the task is more likely its example than its test."""
    bare = isinstance(statement, ast.Expr)
    return is_check(statement) and (
        not bare or bool(re.search("expect|assert|valid|check", ast.unparse(statement)))
    )


def _meant_as_check(line: str) -> bool:
    word, _, rest = line.strip().partition(" ")
    if word != "assert" and difflib.get_close_matches(word.lower(), ["assert"], cutoff=0.8):
        return bool(_LOOKS_LIKE_CHECK.match(f"assert {rest}") and tree_or_none(rest))
    reads_as_words = not tree_or_none(line.strip()) and re.match(r"\s*assert( [^\W\d_]+){3}", line)
    return bool(_LOOKS_LIKE_CHECK.match(line) and not reads_as_words)


def suite_of(tests: str, hidden: str) -> Suite:
    """Tests that were given apart from their task."""
    if len(tests) + len(hidden) > MAX_CHARACTERS:
        raise AgentError(f"The tests are over {MAX_CHARACTERS:,} characters. Pass their data as inputs.")
    lines = lines_of(tests)
    rules = (n for n, line in enumerate(lines) if _starts_hidden(line) and tree_or_none(as_python(lines[:n])))
    if (end := next(rules, None)) is None:
        return _suite(as_python(lines), as_python(lines_of(hidden)))
    return _suite(as_python(lines[:end]), as_python(["", *lines[end + 1 :]]) + as_python(lines_of(hidden)))


def _starts_hidden(line: str) -> bool:
    return bool((rule := RULE.fullmatch(line)) and (rule["word"] or "").lower().startswith("hidden"))


def lines_of(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
