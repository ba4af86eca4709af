"""Profile the tables that some code reads: its variables, and files and queries as it parses them.

A scan of many files is one table, in which one file may be too small a part to show.
"""

import filecmp
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from operator import methodcaller
from types import FunctionType
from typing import Any, Literal

import numpy as np

from agentnb.databases.sources import source_of
from agentnb.review.drift.columns_read import ColumnsRead
from agentnb.review.drift.profile import SAMPLE, is_table, profile
from agentnb.review.tracing.calls import Call, Watchers
from agentnb.text.phrases import clip, digest
from agentnb.values.describing.table_profile import QUERY, TableProfile
from agentnb.values.lazy.engine import SEED
from agentnb.values.lazy.tables import engine_of
from agentnb.values.packing.pack import names_in
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.values.table import labels_in

MOST_TABLES = 400  # of files and queries, the newest; and of each dict or list
_SMALL = 5_000  # rows, of a table that is copied, to be profiled only if it is among those
_TOO_MANY = f"only the last {MOST_TABLES} tables are"
_LARGEST_UNSEEN = 100 * 2**20
_QUERIES = ("pandas.read_sql", "pandas.read_sql_query", "pandas.read_sql_table", "polars.read_database")
_ROW_BY_ROW = ("fetchall", "fetchmany", "fetchone", "scalar", "scalar_one", "scalars", "mappings")
_PANDAS = "csv table fwf excel parquet feather orc json xml stata sas spss"
_POLARS = "csv parquet ipc ndjson json excel ods avro"
_READERS = (
    *_QUERIES,
    *(f"pandas.read_{kind}" for kind in _PANDAS.split()),
    *(f"polars.read_{kind}" for kind in _POLARS.split()),
    *(f"polars.scan_{kind}" for kind in _POLARS.split()[:4]),
)
_FETCHES = [
    f"duckdb.DuckDBPy{owner}.{method}"
    for owner in ("Relation", "Connection")
    for method in ("df", "to_df", "fetchdf", "fetch_df", "pl", "arrow", "to_arrow_table", "fetch_arrow_table")
]
# The columns that code takes of a table. Those that it only returns may come and go, and change no value.
_Reach = Literal["named", "returned", "all"]


class Survey:
    def __init__(
        self,
        code: str,
        variables: Mapping[str, object],
        outputs: Collection[str],
        skipped: Collection[str] = (),
    ) -> None:
        """Make it before the code runs. `outputs` are the names whose values outlive the code."""
        self.watchers: Watchers = {  # for `tracing(..., also=)`
            **dict.fromkeys(_READERS, self._hear),
            **dict.fromkeys(_FETCHES, self._hear_fetch),
            **dict.fromkeys(("sqlite3.connect", "duckdb.connect"), self._hear_connect),
        }
        self._read, self._computed = ColumnsRead(code, variables, outputs), ColumnsRead(code, variables, ())
        self.variables: list[TableProfile] = []
        # By the file's time, its name and its columns. Only those that are kept are worth profiling.
        self._files: dict[tuple[float, str, tuple[str, ...]], tuple[int, Callable[[], TableProfile]]] = {}
        self._paths: set[str] = set()
        self._readers: list[Any] = []
        self._queries, self._unwatched = 0, dict[str, str]()  # the second says why
        used = {name: variables[name] for name in filter(self._read.uses, variables)}
        self._databases = [name for name, value in used.items() if database_of(value)]
        carried = _carried_by(used)
        self._live = [name for name, value in (used | carried).items() if source_of(value)]
        for name, value in (used | carried).items():
            if name in skipped:
                continue
            if is_table(value):
                reach = self._reach(methodcaller("all_of_variable", name, labels_in(value)))
                reach = "all" if name in carried or not hasattr(type(value), "columns") else reach
                self.variables.append(self._profile(name, value, reach, is_variable=True))
            for key, part in (parts := _tables_in(value)):
                self.variables.append(self._profile(f"{name}[{key!r:.60}]", part, "all", is_variable=True))
            for attribute, part in _attributes(value).items():
                if is_table(part) and self._read.is_named(attribute):
                    self.variables.append(self._profile(f"{name}.{attribute}", part, "all", is_variable=True))
            if parts and isinstance(value, Sized) and len(value) > MOST_TABLES:
                self._unwatched[f"The start of `{name}`"] = _TOO_MANY

    def tables(self, files_read: Iterable[str] = ()) -> list[TableProfile]:
        """Call it once the code has run. Of `files_read`, those that no watcher heard of are parsed here."""
        for reader in self._readers:
            vars(reader).pop("read", None)
        for path in files_read:
            with suppress(Exception):  # it is no table after all
                self._parse(path)
        files = [make() for _, (_, make) in sorted(self._files.items())]
        files = [replace(table, copy_of=_original(table, files[:at])) for at, table in enumerate(files)]
        unwatched = dict(self._unwatched)
        if not self._queries or any(map(self._read.is_named, _ROW_BY_ROW)):
            why = "only a query that gives a data frame is"
            unwatched |= {
                f"What the code fetches from `{name}`": why for name in (*self._databases, *self._live)
            }
        return [
            *self.variables,
            *files,
            *(TableProfile(n, False, problem=why) for n, why in unwatched.items()),
        ]

    def _reach(self, takes_all: Callable[[ColumnsRead], bool]) -> _Reach:
        return "all" if takes_all(self._computed) else "returned" if takes_all(self._read) else "named"

    def _profile(self, name: str, table: Any, reach: _Reach, is_variable: bool = False) -> TableProfile:
        try:
            read = {label for label in labels_in(table) if reach != "named" or self._read.is_named(label)}
            with np.errstate(all="ignore"):  # a marker for no data may be the largest float
                return TableProfile(name, is_variable, *profile(table, read), reach == "all")
        except Exception as error:  # whatever is wrong with it is for the code to find
            why = f"it could not be profiled ({type(error).__name__})"
            return TableProfile(f"`{name}`", is_variable, problem=why)

    def _hear_connect(self, call: Call) -> None:
        if os.path.isfile(path := next(iter([*call.args, *call.kwargs.values()]))):
            self._databases.append(str(path))

    def _hear_fetch(self, call: Call) -> None:
        """With no database, what DuckDB gives is a result, made from variables or files."""
        if self._databases and is_table(call.result):
            sql = call.args[0].sql_query() if engine_of(call.args[0]) else f"number {self._queries + 1}"
            self._heard(self._query(sql), call)

    def _query(self, sql: str) -> str:
        self._queries += 1
        text = " ".join(sql.split())
        return f"{QUERY}[{text if len(text) <= 80 else f'{clip(text, 80)} {digest(text)}'}]"

    def _hear(self, call: Call) -> None:
        source = next(iter([*call.args, *call.kwargs.values()]))
        if call.name in _QUERIES:
            return self._heard(self._query(f"{source} {call.kwargs.get('params', '')}"), call)
        sources = source if isinstance(source, list | tuple) else [source]
        paths = [
            each if isinstance(each, str | os.PathLike) else getattr(each, "name", "") for each in sources
        ]
        self._paths.update(map(os.path.abspath, map(str, paths)))
        name = _shown(str(paths[-1]))
        if isinstance(sheet := call.kwargs.get("sheet_name"), str | int):
            name += f" [{sheet}]"
        return self._heard(name, call)

    def _heard(self, name: str, call: Call) -> None:
        def keep(table: Any, rows: int | None = None) -> None:
            reach = self._reach(
                methodcaller("all_of_call", call.name.rpartition(".")[2], call.line, labels_in(table))
            )
            self._keep(name, table, reach, rows)

        if is_table(call.result):
            keep(call.result)
        elif hasattr(call.result, "get_chunk"):
            self._follow(call.result, keep)
        for sheet, table in _tables_in(call.result):
            self._keep(f"{name} [{sheet}]", table, "all")

    def _keep(self, name: str, table: Any, reach: _Reach, rows: int | None = None) -> None:
        """`rows` are those of the file, if the table is only a sample of it."""
        is_lazy, key = engine_of(table), (_time(name), name, tuple(labels_in(table)))
        size = rows or (SAMPLE if is_lazy else len(table))
        if key in self._files and size <= self._files[key][0]:  # it was a look at the first rows
            return
        if is_lazy or rows or len(table) <= _SMALL:
            own = table if is_lazy else getattr(table, "clone", getattr(table, "copy", lambda: table))()
            make = partial(self._profile, name, own, reach)
        else:
            make = partial(replace, self._profile(name, table, reach))
        self._files[key] = size, (lambda: replace(make(), rows=rows)) if rows else make
        if len(self._files) > MOST_TABLES:
            del self._files[min(self._files)]
            self._unwatched["The oldest of what the code reads"] = _TOO_MANY

    def _follow(self, reader: Any, keep: Callable[[Any, int], None]) -> None:
        """Keep a random sample of the chunks that pandas gives, as those rows with the lowest draws."""
        import pandas as pd

        read, random, rows = reader.read, np.random.default_rng(SEED), 0
        kept, draws = None, np.empty(0)

        def reading(*args: Any, **kwargs: Any) -> Any:
            nonlocal kept, draws, rows
            chunk = read(*args, **kwargs)
            with suppress(Exception):
                rows, draws = rows + len(chunk), np.append(draws, random.random(len(chunk)))
                lowest = np.sort(np.argsort(draws)[:SAMPLE])
                kept, draws = pd.concat([kept, chunk]).iloc[lowest], draws[lowest]
                keep(kept, rows)
            return chunk

        reader.read = reading
        self._readers.append(reader)

    def _parse(self, path: str) -> None:
        """How the code parsed it is not known, and nor is which columns it used."""
        full, suffix = os.path.abspath(path), os.path.splitext(path)[1].lower()
        is_heard = any(f"{full}/".startswith(f"{each}/") or fnmatch(full, each) for each in self._paths)
        if is_heard or os.path.getsize(path) > _LARGEST_UNSEEN:
            return
        if suffix in (".csv", ".tsv"):
            from pyarrow import csv

            options = csv.ParseOptions(delimiter="\t" if suffix == ".tsv" else ",", newlines_in_values=True)
            self._keep(_shown(path), csv.read_csv(path, parse_options=options), "all")
        elif suffix == ".parquet":
            from pyarrow import parquet

            self._keep(_shown(path), parquet.read_table(path), "all")


def _carried_by(variables: Mapping[str, object]) -> dict[str, object]:
    """What the functions among them take along, also through their own helpers."""
    found: dict[str, object] = {}
    waiting = [value for value in variables.values() if isinstance(value, FunctionType)]
    while waiting:
        function = waiting.pop()
        code, space = function.__code__, function.__globals__
        taken = {name: space[name] for name in names_in(code) if name in space}
        taken |= zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
        )
        with suppress(ValueError):  # a cell that is empty
            taken |= zip(code.co_freevars, (c.cell_contents for c in function.__closure__ or ()), strict=True)
        new = {name: value for name, value in taken.items() if name not in found}
        found |= new
        waiting += [v for v in new.values() if isinstance(v, FunctionType) and v.__globals__ is space]
    return found


def _original(table: TableProfile, earlier: Iterable[TableProfile]) -> str:
    """The file of which it is a second delivery."""
    for other in earlier:
        if (table.rows or 0) > 1 and (other.rows, other.columns) == (table.rows, table.columns):
            with suppress(OSError, ValueError):
                if not os.path.samefile(table.name, other.name) and filecmp.cmp(
                    table.name, other.name, False
                ):
                    return other.name
    return ""


def _tables_in(value: object) -> list[tuple[object, Any]]:
    if not isinstance(value, dict | list | tuple):
        return []
    keys = list(value) if isinstance(value, dict) else range(len(value))
    return [(key, value[key]) for key in keys[-MOST_TABLES:] if is_table(value[key])]


def _attributes(value: object) -> dict[str, object]:
    """Those that it holds. No property is run to find them."""
    with suppress(AttributeError):
        return {} if is_table(value) else dict(object.__getattribute__(value, "__dict__"))
    return {}


def _shown(path: str) -> str:
    """A URL may hold a password or a token, and a buffer has no name."""
    return (re.split("[?#]", path)[0].rpartition("/")[2] if "://" in path else path)[-200:] or "a file"


def _time(path: str) -> float:
    with suppress(OSError, ValueError):
        return os.path.getmtime(path)
    return float("inf")
