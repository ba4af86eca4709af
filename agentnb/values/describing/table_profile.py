"""What is known of a table that a step has read, by which next month's is judged."""

from dataclasses import dataclass, field

QUERY = "the query "  # how the name of a table starts that a statement gave


def _require(holds: bool) -> None:
    """A profile may come from a sandbox or from a file. Whatever is built can be compared."""
    if not holds:
        raise ValueError("its counts do not add up")


@dataclass(frozen=True)
class Key:
    """How often values repeat, in a column or in several together."""

    among: int  # the values that were counted
    repeats: int
    by_chance: float  # how many repeats to expect, if nothing keeps its values apart

    def __post_init__(self) -> None:
        _require(0 <= self.repeats < self.among < 2**32 and 0 <= self.by_chance < 2**64)


@dataclass(frozen=True)
class Sizes:
    """Of the numbers other than zero, less their signs."""

    among: int
    low: float  # the first, fifth and ninth decile
    middle: float
    high: float
    spread: float  # the mean distance from the median, with signs and zeros
    negative: int
    negative_middle: float
    is_whole: bool

    def __post_init__(self) -> None:
        _require(0 < self.low <= self.middle <= self.high and self.spread >= 0)
        _require(0 <= self.negative <= self.among and 0 < self.among < 2**32)


@dataclass(frozen=True)
class Cells:
    """All counts are of a sample, in a large table."""

    among: int
    nulls: int
    values: dict[str, int] = field(default_factory=dict)  # of a small set; a baseline has their digests
    forms: dict[str, int] = field(default_factory=dict)  # of text, such as 9999-9-9
    # Of each form, of the "fillers" and the "commonest". A baseline has none.
    examples: dict[str, str] = field(default_factory=dict)
    date_order: str = ""  # where 31/01 or 01/31 shows it
    key: Key | None = None
    sizes: Sizes | None = None
    fillers: int = 0  # such as -999 and N/A
    commonest: int = 0  # the rows that have the commonest value
    long: int = 0  # the ninth decile of the texts' lengths
    longest: int = 0

    def __post_init__(self) -> None:
        _require(0 <= self.nulls <= self.among < 2**32)
        _require(all(0 <= rows <= self.present for rows in (self.fillers, self.commonest)))
        _require(all(0 < rows <= self.among for rows in (*self.values.values(), *self.forms.values())))
        _require(not self.sizes or self.sizes.among <= self.present)

    @property
    def present(self) -> int:
        return self.among - self.nulls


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
    keys: dict[str, Key] = field(default_factory=dict)  # of several columns; a baseline has their digests
    is_read_whole: bool = False  # so that the code computes with columns that it does not name
    copy_of: str = ""  # another file that the code read, with the same bytes
    problem: str = ""  # why it is not watched

    def __post_init__(self) -> None:
        _require(0 <= (self.rows or 0) < 2**63)

    @property
    def is_query(self) -> bool:
        return not self.is_variable and self.name.startswith(QUERY)

    def is_like(self, other: "TableProfile") -> bool:
        """Say whether both have at least half of the narrower one's columns."""
        shared = len(self.columns.keys() & other.columns.keys())
        return shared > 0 and 2 * shared >= min(len(self.columns), len(other.columns))
