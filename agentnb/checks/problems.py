"""Failures as data, and the wording that the checks share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from traceback import StackSummary, walk_tb
from typing import Any, Protocol, TypeVar

from agentnb.text.phrases import clip
from agentnb.values.scalars import listing, plain, show

ROWS_SHOWN = 3
LONGEST_TEXT = 1500
OTHER = "the other table"
_CELLS_SHOWN = 5

_Column = TypeVar("_Column", covariant=True)


class Labelled(Protocol[_Column]):
    @property
    def labels(self) -> Sequence[Any]: ...

    @property
    def index_names(self) -> Sequence[Any]: ...

    @property
    def at(self) -> Callable[[int], _Column]: ...


@dataclass(frozen=True)
class Problem:
    """One failed check. `text` may quote data; `rule` and `counts` never do."""

    rule: str
    text: str
    counts: dict[str, int]


class _Report(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        texts = [f"{problem.rule}: {problem.text}".replace("\n", "\n  ") for problem in self.problems]
        return "\n".join(texts if len(texts) == 1 else [f"{len(texts)} checks failed", *texts])


class ExpectationWarning(_Report, UserWarning):
    """Every check of a chain that failed after `warn()`."""


class ExpectationFailed(_Report, AssertionError):
    """Every check of a chain that failed."""

    def _render_traceback_(self) -> list[str]:
        """For IPython: the user's lines and the failures, without the frames of this package."""
        frames = [
            (f, line) for f, line in walk_tb(self.__traceback__) if "__tracebackhide__" not in f.f_globals
        ]
        # The first frame is IPython's own, running the cell.
        places = [place.rstrip() for place in StackSummary.extract(iter(frames[1:])).format()]
        return [*places, f"ExpectationFailed: {self}"]


class Unmet(Exception):
    """Raised by a rule, and turned into a Problem by the chain."""

    def __init__(self, headline: str, details: Iterable[str] = (), offending: int | None = None) -> None:
        self.text = clip("\n".join(clip(line, 300) for line in (headline, *details)), LONGEST_TEXT)
        self.offending = offending


def find(table: Labelled[_Column], label: Any, owner: str = "the table") -> _Column:
    """The one column with this label."""
    places = [i for i, other in enumerate(table.labels) if plain(other) == plain(label)]
    if len(places) > 1:
        raise Unmet(f"{owner} has {len(places)} columns named {show(label)}")
    if not places:
        headline = f"{owner} has no column {show(label)}{hint(table, label, table.labels)}"
        raise Unmet(headline, [f"its columns: {listing(table.labels) or 'none'}"])
    return table.at(places[0])


def hint(table: Labelled[Any], missing: Any, candidates: Sequence[Any]) -> str:
    """Where a missing column may have gone."""
    if missing in table.index_names:
        return " (it is in the index: call .reset_index())"
    spelled = {str(label)[:100].casefold(): label for label in candidates}
    near = get_close_matches(str(missing)[:100].casefold(), spelled, n=1)
    return f" (did you mean {show(spelled[near[0]])}?)" if near else ""


def columns_to_quote(table: Labelled[_Column], first: Sequence[_Column]) -> list[_Column]:
    """The columns that matter, then others that help to recognise a row."""
    leading = (table.at(i) for i in range(min(len(table.labels), _CELLS_SHOWN)))
    return list(dict.fromkeys([*first, *leading]))[: max(_CELLS_SHOWN, min(len(first), 10))]


def quote_row(name: str, cells: Iterable[tuple[Any, Any]]) -> str:
    return f"{name}: " + ", ".join(f"{clip(str(label), 40)}={show(value)}" for label, value in cells)
