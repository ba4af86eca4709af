"""What is known of a table that a step has read, by which next month's is judged."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Key:
    """A column with few repeats, or none."""

    among: int  # the values that were counted
    repeats: int
    by_chance: float  # how many repeats to expect, if nothing keeps its values apart


@dataclass(frozen=True)
class Sizes:
    """Of the numbers other than zero, less their signs."""

    among: int
    low: float  # the first, fifth and ninth decile
    middle: float
    high: float
    spread: float  # the mean distance from the middle
    negative: int
    negative_middle: float
    is_whole: bool


@dataclass(frozen=True)
class Cells:
    """All counts are of a sample, in a large table."""

    among: int
    nulls: int
    values: dict[str, int] = field(default_factory=dict)  # of a small set; a baseline has their digests
    forms: dict[str, int] = field(default_factory=dict)  # of text, such as 9999-9-9
    date_order: str = ""  # where 31/01 or 01/31 shows it
    key: Key | None = None
    sizes: Sizes | None = None


@dataclass(frozen=True)
class ColumnProfile:
    type: str  # empty if it holds only nulls
    cells: Cells | None = None  # if the code reads it


@dataclass(frozen=True)
class TableProfile:
    name: str
    is_variable: bool
    rows: int | None = None
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    is_read_whole: bool = False  # so that the code reads columns that it does not name
    problem: str = ""  # why no more is known
