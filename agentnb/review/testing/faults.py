"""An exception as a report carries it."""

import re
import traceback
from difflib import get_close_matches
from typing import Any

from agentnb.cell.syntax import FILENAME
from agentnb.checks import ExpectationFailed
from agentnb.protocol.job import Fault
from agentnb.review.testing.scores import SCORE
from agentnb.text.phrases import abridge
from agentnb.values.packing.generated_code import CODE_FILENAME

LONGEST_MESSAGE = 2000
_ADVICE_FOR_A_TERMINAL = re.compile(r"(?m)^\s*(Use -v to get more diff|\.\.\.Full output truncated.*)\n?")


def fault_of(error: BaseException, code: str = CODE_FILENAME) -> Fault:
    """`code` is the filename of the generated code."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    code_lines = [line for filename, line in frames if filename == code]
    code_lines += vars(error).get("__code_lines__", ())  # where it was raised in a holder
    if isinstance(error, SyntaxError) and error.filename == code:
        code_lines.append(error.lineno or 1)
    problems = error.problems if isinstance(error, ExpectationFailed) else []
    return Fault(
        types=[kind.__name__ for kind in type(error).__mro__],
        message=abridge(_message(error).strip(), LONGEST_MESSAGE),
        code_lines=list(dict.fromkeys(code_lines))[-5:],
        test_line=next((line for filename, line in reversed(frames) if filename == FILENAME), None),
        counts=[(p.rule, p.counts.get("rows"), p.counts.get("offending")) for p in problems],
    )


def _message(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return error.msg
    try:
        text = str(error) + _near_miss(error)
    except Exception:
        return ""
    if isinstance(error, AssertionError):
        lines = _ADVICE_FOR_A_TERMINAL.sub("", text).split("\n")
        return "\n".join(filter(str.strip, map(_without_tables, lines)))
    cases = getattr(error, "failure_cases", None)  # pandera's
    return text if cases is None else f"{abridge(text, LONGEST_MESSAGE // 2)}\nFailure cases:\n{cases}"


def _near_miss(error: BaseException) -> str:
    """Python prints this after a traceback, but keeps it out of the exception's text."""
    if not isinstance(error, AttributeError) or not error.name or "did you mean" in str(error).lower():
        return ""
    public = [name for name in dir(error.obj) if not name.startswith("_")]
    return "".join(f". Did you mean {name!r}?" for name in get_close_matches(error.name, public, 1, 0.8))


def comparison(left: Any, right: Any) -> list[str] | None:
    """For short collections, both in full. pytest cuts each to a few letters, often those that differ."""
    if type(left) not in (list, tuple, set) or type(right) is not type(left) or len(left) + len(right) > 60:
        return None
    lines = [f"{abridge(repr(left), 400)} == {abridge(repr(right), 400)}".replace("\n", " ")]
    mine, theirs = ([repr(item)[:60] for item in side] for side in (left, right))
    if extra := [item for item in mine if item not in theirs]:
        lines.append(f"not expected: {', '.join(extra[:10])}")
    if missing := [item for item in theirs if item not in mine]:
        lines.append(f"missing: {', '.join(missing[:10])}")
    return lines


def _without_tables(line: str) -> str:
    """pytest traces each value back to the table that it came from, whose flattened repr says nothing."""
    if not re.match(r"\s*\+\s+(where|and) ", line):
        return line
    if SCORE in line:
        return ""
    if "\\n" not in line:
        return "" if line.endswith("()") or "<" in line else line
    call = re.match(r"(\s*\+\s+(where|and) +[^=\\]+ = \w+)\(", line)
    return f"{call[1]}(…)" if call else ""
