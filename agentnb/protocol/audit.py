"""The job that measures how much the tests pin down."""

from dataclasses import dataclass, field

from agentnb.protocol.job import Report
from agentnb.protocol.judge import Judge

MOST_SUGGESTIONS = 3
SECONDS = 12.0  # after which an audit gives up


@dataclass(frozen=True)
class MissedDamage:
    """A damage that the tests did not notice."""

    output: str
    column: str  # empty for the whole value
    damage: str
    check: str  # one that would
    literal: bool  # it pins today's value, instead of checking the result's structure


@dataclass(frozen=True)
class AuditReport(Report):
    misses: list[MissedDamage] = field(default_factory=list)
    tried: int = 0  # damages; none if it ran out of time, since that would be the clock's score
    best: list[tuple[str, int]] = field(default_factory=list)  # a few checks, and the misses that each adds
    is_whole: bool = False  # whether it tried every damage
    columns: tuple[int, int] = (0, 0)  # damaged, and in all, if it did not
    skipped: list[str] = field(default_factory=list)  # what it had no time for
    undamaged: list[str] = field(default_factory=list)  # outputs that no damage applies to


@dataclass(frozen=True)
class Audit:
    """Damage a result that passed, and see what the tests miss."""

    judge: Judge
    sources: list[str]  # the inputs that a suggested check may name
    suggests: bool  # whether to look for checks at all
    thorough: bool  # whether it goes on while the tests have missed nothing
    seconds: float
    report_type = AuditReport

    @property
    def keys(self) -> list[str]:
        return self.judge.keys
