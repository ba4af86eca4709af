"""What tracing saw. It is made beside the code, so it may be forged, and is no part of a verdict."""

from dataclasses import dataclass, field
from typing import Literal

Fact = Literal[
    "unread", "zeroed", "unmapped", "unbinned", "sign", "unit", "comma", "truthy", "cut", "wrapped",
    "spelling", "split", "near-keys", "unmatched", "stacked", "unordered", "averaged",
    "null-filter", "null-columns", "null-groups", "null-compared",
    "null-mixed", "null-twins", "null-labelled", "null-zeroed", "null-coded", "null-top", "null-distinct",
    "swapped", "two-orders", "guessed", "january", "century", "epoch", "text-order",
    "serial", "zone", "midnight", "series", "misaligned", "gaps", "week-year", "unweighted",
    "truncated", "edge", "clock", "unpadded", "number-order", "by-position", "backwards",
    "counted-false", "other-parts", "offset", "days", "precedence",
    "repeated", "inflated",
    "joined", "emptied",  # for the ledger
]  # fmt: skip


@dataclass(frozen=True)
class Observation:
    fact: Fact
    line: int  # of the code; 0 where only its result was seen
    columns: list[str] = field(default_factory=list)
    count: int = 0  # of the values or rows that it is about
    examples: list[str] = field(default_factory=list)  # the only field that quotes data
    is_partial: bool = False  # the count is that of a sample
    tables: list[str] = field(default_factory=list)  # a join's sides: an input's name, or else ""
    others: list[str] = field(default_factory=list)  # further columns, which explain it
    numbers: dict[str, int] = field(default_factory=dict)
    shows_in: list[tuple[str, str]] = field(default_factory=list)  # results, each with a column or ""
