"""Pick, from all that some code has read, the little text that the filter might mask.

The filter is too slow for a whole table. It gets the start of each column and file, and what a quick
search finds in the rest.
"""

import os
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any

from agentnb.cell.task import Task
from agentnb.context import columns, file_secrets, shapes, text_files
from agentnb.context.data_files import contents, format_of
from agentnb.context.fetched import secrets_in
from agentnb.context.holdings import holdings
from agentnb.databases.exchange import Exchange
from agentnb.text.phrases import clip, encodable
from agentnb.values.describing.secret_labels import as_text, first_cells
from agentnb.values.lazy.tables import eager
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.values.snapshots.engines import native
from agentnb.values.table import Column, as_table

_MOST_FILES, _MOST_KNOWN, _MOST_ROWS = 2000, 2000, 5_000_000
_MOST_BYTES = 2**28  # of all the files
_MOST_OBJECTS = 200_000  # cells or parts, which Python reads one by one
_FIRST_CELLS = 10
_FIRST, _MOST_SUSPECT = 20_000, 200_000  # characters


class _CannotRuleOut(Exception):
    pass


def text_of(
    task: Task,
    files: Sequence[str],
    known: Collection[str],
    secret: Sequence[columns.SecretColumn],
    answers: Iterable[Exchange],
) -> str | None:
    """None if they hold a secret column, or cannot be searched. `known` and `secret` are from elsewhere."""
    try:
        return _picked(chain(_variables(task), _files(files), map(_answer, answers)), known, secret)
    except Exception:  # also from a damaged file, or a user's object
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _CannotRuleOut


def _picked(arrays: Iterable[Any], known: Collection[str], secret: Sequence[columns.SecretColumn]) -> str:
    """Each array holds cells or lines, as Arrow strings."""
    import pyarrow.compute as pc

    def matching(array: Any, pattern: str) -> Any:
        return array.filter(pc.match_substring_regex(array, pattern))

    _require(len(known) <= _MOST_KNOWN)
    starts = (encodable(line[:40]) for secret in known for line in secret.splitlines() if line.strip())
    pattern = "|".join([*shapes.SUSPECT, *(re.sub(r"(?a)[^\w\x80-\U0010ffff]", ".", s) for s in starts)])
    first, found, searched = "", "", 0
    for array in arrays:
        _require((searched := searched + array.nbytes) <= 2 * _MOST_BYTES)
        if len(first) < _FIRST:
            first += "".join(f"{clip(cell, 1000)}\n\n" for cell in array[:_FIRST_CELLS].to_pylist() if cell)
        runs = pc.split_pattern_regex(reduce(matching, shapes.SUSPECT_RUN, array), r"[^\w+/-]+").flatten()
        copies = (array.filter(pc.is_in(array, column.values, skip_nulls=True)) for column in secret)
        for cells in (matching(array, pattern), reduce(matching, shapes.SUSPECT_RUN, runs), *copies):
            _require(len(found) + (cells := cells.unique()).nbytes <= _MOST_SUSPECT)
            found += "".join(f"{cell}\n\n" for cell in cells.to_pylist())
    return first + found


def _strings(cells: Iterable[object]) -> Any:
    return columns.texts_of(as_text(cell) or str(cell) for cell in cells)


def _variables(task: Task) -> Iterator[Any]:
    values = {**task.inputs, **{name: os.environ.get(name) for name in task.env}}
    for name, value in values.items():
        held = holdings(name, value, _MOST_OBJECTS)
        _require(held.is_complete and not held.secrets)
        yield _strings([*held.texts, *held.others])
        for label, source in held.sources:
            _require(not any(columns.of_source(label, source)))
            if database := database_of(source):
                connection = native(source)
                yield _rows(columns.rows_of(connection, database.catalog(connection)[0], _MOST_OBJECTS + 1))
            else:
                yield from _table(eager(source))


def _table(value: Any) -> Iterator[Any]:
    if not (table := as_table(value)):  # a lazy table whose rows were never fetched
        raise _CannotRuleOut
    yield _strings(table.labels)
    for column in (*table.index_columns(), *map(table.at, range(len(table.labels)))):
        yield from _column(column, table.rows)


def _column(column: Column, rows: int) -> Iterator[Any]:
    import pyarrow as pa

    if column.dtype in ("int64", "uint64", "float64"):
        series = column.series
        cards = series.filter(((series > 3e13) & (series < 7e15)).fill_null(False)).unique()
        _require(len(cards) <= _MOST_OBJECTS)
        yield _strings(cards.to_list())
    elif column.dtype in ("str", "category"):
        yield column.series.to_arrow().cast(pa.large_string())
    elif column.dtype in ("object", "other", "list", "struct", "bytes", "decimal"):
        _require(rows <= _MOST_OBJECTS)
        yield _strings(first_cells(column, rows))


def _rows(rows: Iterable[Sequence[object]]) -> Any:
    cells = list(islice((cell for row in rows for cell in row), _MOST_OBJECTS + 1))
    _require(len(cells) <= _MOST_OBJECTS)
    return _strings(dict.fromkeys(as_text(cell) or str(cell) for cell in cells))


def _answer(answer: Exchange) -> Any:
    _require(not any(secrets_in(answer)))
    return _rows(answer.rows())


def _files(paths: Sequence[str]) -> Iterator[Any]:
    import pyarrow.parquet as pq

    _require(len(paths) <= _MOST_FILES and sum(map(os.path.getsize, paths)) <= _MOST_BYTES)
    _require(not any(file_secrets.in_files(paths)))
    for path in paths:
        match file_format := format_of(path):
            case "parquet":
                _require(pq.read_metadata(path).num_rows <= _MOST_ROWS)
                yield from _table(pq.read_table(path))
            case "excel":  # its XML is searched far sooner than its cells are read
                with zipfile.ZipFile(path) as book:
                    for part in book.infolist():
                        if re.fullmatch(r"xl/(sharedStrings|worksheets/[^/]*)\.xml", part.filename):
                            _require(part.file_size <= _MOST_BYTES)
                            yield _split(book.read(part).decode(), "</")
            case "sqlite" | "duckdb":
                with contents(path, file_format) as found:
                    yield _rows(found.rows(_MOST_OBJECTS + 1))
            case "" if text := text_files.read(path, _MOST_BYTES):
                _require(text.is_whole)  # it may be compressed
                yield _split(text.start, "\n")
            case _:
                raise _CannotRuleOut


def _split(text: str, mark: str) -> Any:
    import pyarrow.compute as pc

    return pc.split_pattern(_strings([text]), mark).flatten()
