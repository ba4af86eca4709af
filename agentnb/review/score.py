"""What an audit's damages found: a score, and a few lines that each have checks to close their gap."""

from collections.abc import Iterable, Iterator, Sequence

from agentnb.protocol.audit import MOST_SUGGESTIONS, AuditReport, MissedDamage
from agentnb.record import RunWarning, Strength, Suggestion
from agentnb.text.phrases import joined

MOST_LINES = 5  # for one output
MOST_CHECKS = 6  # for one line
PINNED = "  # today's value: confirm it"


def strength_of(report: AuditReport) -> Strength:
    suggestions = [Suggestion(check, catches) for check, catches in report.best[:MOST_SUGGESTIONS]]
    damaged, columns = report.columns
    scope = f"{damaged:,} of {columns:,} columns" if damaged < columns else ""
    return Strength(report.tried - len(report.misses), report.tried, suggestions, scope)


def weak_test_warnings(misses: Sequence[MissedDamage]) -> Iterator[RunWarning]:
    for output in dict.fromkeys(miss.output for miss in misses):
        lines = _grouped(miss for miss in misses if miss.output == output)
        if len(lines) > MOST_LINES:
            lines[MOST_LINES - 1 :] = [[miss for line in lines[MOST_LINES - 1 :] for miss in line]]
        yield from (_warning(output, line) for line in lines)


def _grouped(misses: Iterable[MissedDamage]) -> list[list[MissedDamage]]:
    """Columns go together if they have the same gaps, or if one check of structure would close them all."""
    columns: dict[str, list[MissedDamage]] = {}
    for miss in misses:
        columns.setdefault(miss.column, []).append(miss)
    groups: dict[object, list[MissedDamage]] = {}
    for column, found in columns.items():
        one_check = len({miss.check for miss in found}) == 1 and not found[0].literal and found[0].check
        groups.setdefault((bool(column), one_check or tuple(m.damage for m in found)), []).extend(found)
    return list(groups.values())


def _warning(output: str, misses: list[MissedDamage]) -> RunWarning:
    labels = list(dict.fromkeys(miss.column for miss in misses))
    damages = joined(list(dict.fromkeys(miss.damage for miss in misses)), "or")
    if labels[0][:1] in ("", "["):  # the whole value, or items of a container
        subjects = joined([f"`{output}{label}`" for label in labels], "or")
        message = f"Your checks would not notice {subjects} {damages}."
    else:
        subjects = joined([f"`{label}`" for label in labels], "or")
        message = f"In `{output}`, your checks would not notice {subjects} {damages}."
    literal = {miss.check: miss.literal for miss in misses if miss.check}
    checks = sorted(literal, key=literal.__getitem__)[:MOST_CHECKS]
    return RunWarning(
        "weak-tests", message, [check + PINNED if literal[check] else check for check in checks], folded=True
    )
