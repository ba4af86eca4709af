"""How rules run. A rule yields the counts that it needs and is sent their values, or raises Unmet.

So the counts of many rules can be gathered first, and an engine computes them all in one pass.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any

from agentnb.checks.masks import Mask
from agentnb.checks.problems import Unmet

Steps = Generator[list[Any], list[Any], None]
# An EagerTable or a LazyTable, and one of its own columns. Their masks and counts do not mix.
Table = Any
Column = Any


def run(table: Table, rules: Sequence[Steps]) -> list[Unmet | None]:
    """Run the rules side by side, and say for each why it failed."""
    outcomes: list[Unmet | None] = [None] * len(rules)
    answers: dict[int, Any] = dict.fromkeys(range(len(rules)))
    while answers:
        asked = {}
        for place, answer in answers.items():
            try:
                asked[place] = rules[place].send(answer)
            except StopIteration:
                pass
            except Unmet as unmet:
                outcomes[place] = unmet
        values = iter(table.measure([request for requests in asked.values() for request in requests]))
        answers = {place: list(islice(values, len(requests))) for place, requests in asked.items()}
    return outcomes


def steps_of(rule: Callable[..., Steps | None], *arguments: Any) -> Steps:
    """A rule that needs no counts is a plain function."""
    yield from rule(*arguments) or ()


def is_tolerated(failing: int, judged: int, mostly: float) -> bool:
    return not failing or judged - failing >= Fraction(str(mostly)) * judged


def share_note(failing: int, judged: int, mostly: float) -> list[str]:
    if mostly == 1:
        return []
    passing = (judged - failing) * 10**6 // judged / 10**4  # rounded down, so that it never reads as enough
    return [f"{passing:g}% of {judged:,} pass, and mostly={mostly} asks for {mostly * 100:.10g}%"]


def rejection(table: Table, failing: int, expected: str, details: Iterable[str]) -> Unmet:
    headline = f"expected {expected}, but {failing:,} of {table.rows:,} rows "
    return Unmet(headline + ("fails" if failing == 1 else "fail"), details, failing)


def reject_rows(
    table: Table,
    bad: Mask,
    columns: Sequence[Column],
    expected: str,
    mostly: float = 1,
    notes: Callable[[], Iterable[str]] = tuple,
    skipped: Mask = False,
    all_skipped: str = "",
) -> Steps:
    """Fail if too many rows are bad, quoting the first few.

    If every row is skipped, as after a failed join or map, fail with `all_skipped`, when that is given.
    """
    failing, nulls = yield [table.count(bad), table.count(skipped)]
    if all_skipped and nulls and nulls == table.rows:
        raise Unmet(f"expected {all_skipped}, but every row is null", offending=nulls)
    if failing and not is_tolerated(failing, table.rows - nulls, mostly):
        share = share_note(failing, table.rows - nulls, mostly)
        raise rejection(table, failing, expected, [*share, *notes(), *table.quote(bad, columns)])


def need_order(table: Table, advice: str) -> None:
    if not table.has_order:
        raise Unmet(f"the rows of a {table.engine.kind} have no order: {advice}")
