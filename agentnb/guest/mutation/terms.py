"""Expressions over a table's columns, written as a user of pandas or polars would write them.

They come from the fixed forms here. The step's code only narrows which are tried, and lends its constants.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise, permutations, product
from keyword import iskeyword
from types import SimpleNamespace
from typing import Any

import narwhals.dependencies as libraries
import numpy as np

from agentnb.protocol.audit import Mentions
from agentnb.values.table import Column, Table, as_table

MOST_COLUMNS, PROBED = 12, 200
_MOST_MENTIONED = 6  # columns
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%b %Y"]
_DAYS += [
    s.join([*pair, year]) for s in "/.-" for pair in permutations(["%d", "%m"]) for year in ("%Y", "%y")
]
DATE_FORMS = [day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S")]

Form = tuple[str, str]  # in pandas and in polars; empty where there is none

_STRIP = ("{x}.str.strip()", "{x}.str.strip_chars()")
_CASES = [(f"{{x}}.str.{case}()", f"{{x}}.str.to_{case}case()") for case in ("lower", "upper", "title")]
_NUMBER = ("pd.to_numeric({x}, errors='coerce')", "{x}.cast(pl.Float64, strict=False)")
_REPLACE = ("{x}.str.replace({old!r}, {new!r})", "{x}.str.replace_all({old!r}, {new!r}, literal=True)")
_DIGITS = ("{x}.str.replace('[^0-9{kept}-]', '', regex=True)", "{x}.str.replace_all('[^0-9{kept}-]', '')")
_DATE = ("pd.to_datetime({x}, format={form!r})", "{x}.str.to_datetime({form!r})")
_DATE_PARTS = [(f"{{x}}.dt.{part}", f"{{x}}.dt.{part}()") for part in ("year", "month", "day", "hour")]
_DATE_PARTS += [("{x}.dt.day_of_week", "{x}.dt.weekday()"), ("{x}.dt.quarter", "{x}.dt.quarter()")]
_WITHOUT = ("{x}.replace({values!r}, float('nan'))", "{x}.replace({values!r}, None)")
_WITHIN = ("{x}.where({x}.between({low}, {high}))", "pl.when({x}.is_between({low}, {high})).then({x})")
_NULL_TESTS = [("{x}.isna()", "{x}.is_null()"), ("{x}.notna()", "{x}.is_not_null()")]
_COMPARE = ("{x}.{op}({value!r})", "{x}.{op}({value!r})")
_TEXT_TESTS = [("{x}.eq({value!r})",) * 2, ("{x}.ne({value!r})", "{x}.ne_missing({value!r})")]
_KNOWN = ("{x}.dropna()", "")  # in polars a comparison with null is null already


@dataclass(frozen=True)
class Term:
    """In pandas the text gives a Series, and in polars an expression."""

    text: str
    kind: str  # "number", "text", "date", "flag" or "other"
    label: Any = None  # if it is just that column


def kind_of(column: Column) -> str:
    dtype = column.dtype.rstrip("0123456789")
    kinds = {"int": "number", "uint": "number", "float": "number", "str": "text", "bool": "flag"}
    return "date" if dtype.startswith("date") else kinds.get(dtype, "other")


class Source:
    """A table, under the name that gives it in the tests."""

    def __init__(self, name: str, table: Table, mentions: Mentions) -> None:
        self.name, self.table, self.mentions = name, table, mentions
        self.is_pandas = table.pandas_index is not None

    @classmethod
    def of(cls, name: str, value: Any, mentions: Mentions) -> "Source | None":
        """Of another library's table only the columns as they are can be named."""
        if not (table := as_table(value)) or table.is_series:
            return None
        return cls(name, table, mentions if table.kind.endswith("DataFrame") else Mentions([], []))

    def at(self, label: Any) -> Column:
        return self.table.at(self.table.labels.index(label))

    def column(self, label: Any) -> Term:
        text = f"{self.name}[{label!r}]" if self.is_pandas else f"pl.col({label!r})"
        return Term(text, kind_of(self.at(label)), label)

    def spell(self, form: Form, kind: str, x: Term, /, **parts: object) -> Term:
        return Term(form[not self.is_pandas].format(x=x.text, t=self.name, **parts), kind)

    def with_column(self, label: str, term: Term) -> str:
        argument = f"{label}={term.text}" if _is_keyword_argument(label) else f"**{{{label!r}: {term.text}}}"
        return f"{self.name}.{'assign' if self.is_pandas else 'with_columns'}({argument})"

    def where(self, flag: Term) -> str:
        return f"{self.name}[{flag.text}]" if self.is_pandas else f"{self.name}.filter({flag.text})"

    def grouped(self, term: Term | None, keys: Sequence[Term]) -> str:
        """Write pandas' `groupby` of the term, or of the whole table."""
        if term and term.label is None:
            return f"{term.text}.groupby({listed([key.text for key in keys])})"
        by = listed([key.text if key.label is None else repr(key.label) for key in keys])
        return f"{self.name}.groupby({by}){f'[{term.label!r}]' if term else ''}"

    def of_its_group(self, term: Term, how: str, keys: Sequence[Term]) -> Term:
        """Give each row an aggregate of its group."""
        if self.is_pandas:
            return Term(f"{self.grouped(term, keys)}.transform({how!r})", term.kind)
        return Term(f"{term.text}.{how}().over({listed([repr(key.label) for key in keys])})", term.kind)

    def rows(self, chosen: Any) -> "Source":
        """Take a slice, or the rows at some positions."""
        if self.is_pandas:
            table = as_table(self.table.native.iloc[chosen].reset_index(drop=True))
        else:
            table = as_table(self.table.rebuild(self.table.frame[chosen]))
        assert table
        return Source(self.name, table, self.mentions)

    def values(self, term: Term) -> Column | None:
        """Evaluate it, with a value for each row. None if the library refuses."""
        if term.label is not None:
            return self.at(term.label)
        native, (root, _, attribute) = self.table.native, self.name.partition(".")
        names = {"pd": libraries.get_pandas(), "pl": libraries.get_polars()}
        names[root] = SimpleNamespace(**{attribute: native}) if attribute else native
        with suppress(Exception):
            found = eval(term.text, names)
            return Column(None, found.reindex(native.index) if self.is_pandas else native.select(found)[:, 0])
        return None

    def floats(self, term: Term) -> Any:
        """As `values`, with NaN for null, and for every row if the library refuses."""
        with suppress(Exception):
            if found := self.values(term):
                return as_floats(found)
        return np.full(self.table.rows, np.nan)

    @cached_property
    def mentioned(self) -> list[Term]:
        """Code that names no column may have worked on all of them."""
        labels = [label for label in self.table.labels if label in self.mentions.words]
        labels = labels or self.table.labels * bool(self.mentions.words)
        return [self.column(label) for label in labels[:_MOST_MENTIONED]]

    @cached_property
    def numbers(self) -> list[Term]:
        columns = [*self.mentioned, *map(self.column, self.table.labels[:50])]
        return [term for term in dict.fromkeys(columns) if term.kind == "number"][:MOST_COLUMNS]

    @cached_property
    def readings(self) -> list[Term]:
        """The columns that the code mentions, as they are and in each way that it may have cleaned them."""
        read = [*self.mentioned, *(term for column in self.mentioned for term in self._cleaned(column))]
        if {"between", "is_between"}.intersection(self.mentions.words):
            numbers = [term for term in read if term.kind == "number"][:4]
            ranges = [(low, high) for low, high in pairwise(self.mentions.numbers) if low < high]
            read += [self.spell(_WITHIN, "number", x, low=a, high=b) for x in numbers for a, b in ranges]
        dates = [term for term in read if term.kind == "date"]
        return [*read, *(self.spell(part, "number", date) for date in dates for part in _DATE_PARTS)]

    @cached_property
    def flags(self) -> list[Term]:
        """Comparisons with the code's constants, and tests for null."""
        found = [self.spell(test, "flag", column) for column in self.mentioned for test in _NULL_TESTS]
        numbers = [term for term in self.readings if term.kind == "number" and ".dt." not in term.text]
        known = [self.spell(_KNOWN, "number", term) for term in numbers if self.is_pandas]
        # The code's own come first: `gt` and `ge` are alike on data that lacks the limit itself.
        ops = sorted(("gt", "ge", "lt", "le", "eq"), key=lambda op: op not in self.mentions.words)
        for term, value, op in product(numbers + known, self.mentions.numbers, ops):
            found.append(self.spell(_COMPARE, "flag", term, op=op, value=value))
        start = self.rows(slice(20 * PROBED))
        for term in (term for term in self.readings if term.kind == "text"):
            seen = cells.encoded[0] if (cells := start.values(term)) else []
            for value, test in product([v for v in seen if v in self.mentions.words][:2], _TEXT_TESTS):
                found.append(self.spell(test, "flag", term, value=value))
        return found

    def _cleaned(self, column: Term) -> Iterator[Term]:
        cells = self.at(column.label)
        if column.kind == "number":
            if sentinels := _sentinels(as_floats(cells), self.mentions):
                yield self.spell(_WITHOUT, "number", column, values=sentinels)
        elif column.kind == "text":
            yield (stripped := self.spell(_STRIP, "text", column))
            yield from (self.spell(case, "text", text) for text in (column, stripped) for case in _CASES)
            texts = [text for text in cells.head(PROBED).encoded[0] if isinstance(text, str)]
            if forms := [form for form in DATE_FORMS if texts and all(_is_date(t, form) for t in texts)]:
                yield from (self.spell(_DATE, "date", column, form=form) for form in forms)
            elif sum(bool(re.search(r"\d", text)) for text in texts) > len(texts) / 2:
                yield from (self.spell(_NUMBER, "number", text) for text in self._amounts(column, texts))

    def _amounts(self, column: Term, texts: list[str]) -> Iterator[Term]:
        yield column
        if any("(" in text for text in texts):
            column = self.spell(_REPLACE, "text", column, old="(", new="-")
        yield self.spell(_DIGITS, "text", column, kept=".")
        if any("," in text for text in texts):
            yield self.spell(
                _REPLACE, "text", self.spell(_DIGITS, "text", column, kept=","), old=",", new="."
            )


def listed(texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def as_floats(column: Column) -> Any:
    if libraries.is_pandas_series(column.native):
        return column.native.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(column.series.to_arrow().cast("float64", safe=False))


def scales(mentions: Mentions) -> dict[str, float]:
    """Changes of unit, by the text that follows the number."""
    sizes = [
        size for size in dict.fromkeys([*mentions.numbers, 100, 1000, 60, 3600]) if size > 0 and size != 1
    ]
    return {"": 1.0} | {f" * {n!r}": n for n in sizes} | {f" / {n!r}": 1 / n for n in sizes}


def _sentinels(values: Any, mentions: Mentions) -> list[float]:
    """The code's numbers that are among the values and beyond the others, or its list that has one."""
    rest = values[~np.isin(values, mentions.numbers) & ~np.isnan(values)]
    held = [n for n in mentions.numbers if len(rest) and not rest.min() < n < rest.max() and n in values]
    return next((listed for listed in mentions.lists if {*held} & {*listed}), held)


def _is_date(text: str, form: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, form))
    return False


def _is_keyword_argument(label: str) -> bool:
    return label.isascii() and label.isidentifier() and not iskeyword(label)
