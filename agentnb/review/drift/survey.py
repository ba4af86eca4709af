"""Profile the tables that some code reads: its variables, and files and queries as it parses them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np

from agentnb.review.drift.columns_read import ColumnsRead
from agentnb.review.drift.profile import SAMPLE, is_table, labels_in, profile
from agentnb.review.tracing.calls import Call, Watchers
from agentnb.values.lazy.engine import SEED
from agentnb.values.lazy.tables import engine_of
from agentnb.values.table_profile import TableProfile

MOST_TABLES = 24  # of files, the newest; and of each dict or list
_LARGEST_UNSEEN = 100 * 2**20
_QUERIES = ("pandas.read_sql", "pandas.read_sql_query", "pandas.read_sql_table", "polars.read_database")
_PANDAS = "csv table fwf excel parquet feather orc json xml stata sas spss"
_POLARS = "csv parquet ipc ndjson json excel ods avro"
_READERS = (
    *_QUERIES,
    *(f"pandas.read_{kind}" for kind in _PANDAS.split()),
    *(f"polars.read_{kind}" for kind in _POLARS.split()),
    *(f"polars.scan_{kind}" for kind in _POLARS.split()[:4]),
)


class Survey:
    def __init__(self, code: str, variables: Mapping[str, object], outputs: Collection[str]) -> None:
        """Make it before the code runs. `outputs` are the names whose values outlive the code."""
        self.watchers: Watchers = dict.fromkeys(_READERS, self._hear)  # for `tracing(..., also=)`
        self._read = ColumnsRead(code, variables, outputs)
        self._variables: list[TableProfile] = []
        # By the file's time, its name and its columns. Only those that are kept are worth profiling.
        self._files: dict[tuple[float, str, tuple[str, ...]], tuple[int, Callable[[], TableProfile]]] = {}
        self._paths: set[str] = set()
        self._readers: list[Any] = []
        for name in filter(self._read.uses, variables):
            if is_table(value := variables[name]):
                is_whole = self._read.all_of_variable(name, labels_in(value)) or not hasattr(value, "columns")
                self._variables.append(self._profile(name, value, is_whole, is_variable=True))
            for key, part in _tables_in(value):
                self._variables.append(self._profile(f"{name}[{key!r:.60}]", part, True, is_variable=True))

    def tables(self, files_read: Iterable[str] = ()) -> list[TableProfile]:
        """Call it once the code has run. Of `files_read`, those that no watcher heard of are parsed here."""
        for reader in self._readers:
            vars(reader).pop("read", None)
        for path in files_read:
            with suppress(Exception):  # it is no table after all
                self._parse(path)
        return [*self._variables, *(make() for _, (_, make) in sorted(self._files.items()))]

    def _profile(self, name: str, table: Any, is_whole: bool, is_variable: bool = False) -> TableProfile:
        try:
            read = {label for label in labels_in(table) if is_whole or self._read.is_named(label)}
            return TableProfile(name, is_variable, *profile(table, read), is_whole)
        except Exception as error:  # whatever is wrong with it is for the code to find
            return TableProfile(name, is_variable, problem=type(error).__name__)

    def _hear(self, call: Call) -> None:
        source = next(iter([*call.args, *call.kwargs.values()]))
        sources = source if isinstance(source, list | tuple) else [source]
        paths = [
            each if isinstance(each, str | os.PathLike) else getattr(each, "name", "") for each in sources
        ]
        self._paths.update(map(os.path.abspath, map(str, paths)))
        name = "a query" if call.name in _QUERIES else _shown(str(paths[-1]))
        if isinstance(sheet := call.kwargs.get("sheet_name"), str | int):
            name += f" [{sheet}]"

        def keep(table: Any, rows: int | None = None) -> None:
            is_whole = self._read.all_of_call(call.name.partition(".")[2], call.line, labels_in(table))
            self._keep(name, table, is_whole, rows)

        if is_table(call.result):
            keep(call.result)
        elif hasattr(call.result, "get_chunk"):
            self._follow(call.result, keep)
        for sheet, table in _tables_in(call.result):
            self._keep(f"{name} [{sheet}]", table, is_whole=True)

    def _keep(self, name: str, table: Any, is_whole: bool, rows: int | None = None) -> None:
        """`rows` are those of the file, if the table is only a sample of it."""
        is_lazy, key = engine_of(table), (_time(name), name, tuple(labels_in(table)))
        size = rows or (SAMPLE if is_lazy else len(table))
        if key in self._files and size <= self._files[key][0]:  # it was a look at the first rows
            return
        if is_lazy or len(table) <= SAMPLE:
            own = table if is_lazy else getattr(table, "clone", getattr(table, "copy", lambda: table))()
            make = partial(self._profile, name, own, is_whole)
        else:
            make = partial(replace, self._profile(name, table, is_whole))
        self._files[key] = size, (lambda: replace(make(), rows=rows)) if rows else make
        if len(self._files) > MOST_TABLES:
            del self._files[min(self._files)]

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
            self._keep(_shown(path), csv.read_csv(path, parse_options=options), is_whole=True)
        elif suffix == ".parquet":
            from pyarrow import parquet

            self._keep(_shown(path), parquet.read_table(path), is_whole=True)


def _tables_in(value: object) -> list[tuple[object, Any]]:
    if not isinstance(value, dict | list | tuple):
        return []
    keys = list(value) if isinstance(value, dict) else range(len(value))
    return [(key, value[key]) for key in keys[-MOST_TABLES:] if is_table(value[key])]


def _shown(path: str) -> str:
    """A URL may hold a password or a token, and a buffer has no name."""
    return (re.split("[?#]", path)[0].rpartition("/")[2] if "://" in path else path)[-200:] or "a file"


def _time(path: str) -> float:
    with suppress(OSError, ValueError):
        return os.path.getmtime(path)
    return float("inf")
