"""How one passing answer's result differs from another's."""

from dataclasses import replace
from math import isclose, isnan

from agentnb.cell.task import Task
from agentnb.record import ANSWER, Preview, Reading
from agentnb.review.difference import difference
from agentnb.text.phrases import abridge, clip, joined, quoted
from agentnb.verifiers.code.previews import answer_of, preview_of
from agentnb.verifiers.interface import Verdict

_LONGEST_TEXT, _LONGEST_OUTPUT = 200, 1000  # characters


def reading_of(offered: Reading, other: Verdict, shown: Verdict) -> Reading | None:
    """Fill in a reading from its verdict, if that has another result than the one that is shown."""
    previews = [
        answer_of(value) if name == ANSWER else preview_of(name, value, Task(""))
        for name, value in other.results.items()
        if name not in shown.results or _differ(shown.results[name], value)
    ]
    previews += (Preview(name, "not comparable") for name in other.objects)
    previews += (
        Preview(path, "different") for path in other.files if other.files[path] != shown.files.get(path)
    )
    printed = other.evidence.output.strip()
    if ANSWER not in other.results and printed not in ("", shown.evidence.output.strip()):
        previews.append(Preview("", abridge(printed, _LONGEST_OUTPUT)))
    draws = [(verdict.attempt.figures, verdict.attempt.charts) for verdict in (other, shown)]
    if not previews and draws[0] == draws[1]:
        return None
    # The words may become a line of the task, where a name in backticks would grant a variable.
    text = clip(" ".join(offered.text.replace("`", "").split()), _LONGEST_TEXT)
    figures = [figure for figure in other.attempt.figures if figure not in shown.attempt.figures]
    return replace(offered, text=text, previews=previews, value=_value(dict(other.results)), figures=figures)


def lacking(revised: Verdict, first: Verdict) -> str:
    """With no tests any code passes, also a line that the model only meant to quote."""
    if first.files:
        return ""  # code that writes none does not pass
    if first.attempt.drawn:
        return "" if revised.attempt.drawn else "a chart"
    if gone := [name for name in (*first.results, *first.objects) if name not in revised.names]:
        return "an answer" if ANSWER in gone else joined(quoted(gone))
    is_silent = not (revised.names or revised.evidence.output.strip() or revised.attempt.drawn)
    return "any output" if is_silent and first.evidence.output.strip() else ""


def _differ(first: object, second: object) -> bool:
    """`difference` forgives a part in a million, which in a large total is real money."""
    if (
        isinstance(first, float)
        and isinstance(second, float)
        and not isclose(first, second, rel_tol=1e-10, abs_tol=1e-12)
    ):
        return not (isnan(first) and isnan(second))
    return difference(first, second) != ""


def _value(results: dict[str, object]) -> object:
    """The answer to a question, or the only result, or else all of them by name."""
    if ANSWER in results:
        return results[ANSWER]
    return next(iter(results.values()), None) if len(results) < 2 else results
