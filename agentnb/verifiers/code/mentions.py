"""What the audit may know of generated code, which it never runs: its words and its numbers."""

import ast
import re

from agentnb.cell.syntax import parse
from agentnb.cell.task import words
from agentnb.protocol.audit import Mentions

_NUMBER = re.compile(r"(?a)(?<![\w.])-?\d{1,15}(?:\.\d+)?")
_LIST = re.compile(r"[\[({](?:-?[\d.]+, )+-?[\d.]+[\])}]")
_COMPARISONS = {">": "gt", ">=": "ge", "<": "lt", "<=": "le", "==": "eq"}
_MOST_NUMBERS = 6


def mentions_in(code: str) -> Mentions:
    """Numbers and comparisons count inside text too, as in `query("delay > 60")` and `rolling("7D")`."""
    source = ast.unparse(tree := parse(code))
    texts = [n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    comparisons = [_COMPARISONS[sign] for sign in re.findall("[<>]=?|==", source)]
    return Mentions(
        [*dict.fromkeys([*words(source), *texts, *comparisons])],
        _numbers(source),
        [_numbers(listed) for listed in _LIST.findall(source)[:_MOST_NUMBERS]],
    )


def _numbers(source: str) -> list[float]:
    return [*dict.fromkeys(float(n) if "." in n else int(n) for n in _NUMBER.findall(source))][:_MOST_NUMBERS]
