"""What the model is told about the granted files."""

import csv
import io
import os
from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from agentnb.context.data_files import contents, format_of, parquet_table
from agentnb.context.sharing import SharingPolicy
from agentnb.sandbox.files import with_logs
from agentnb.values.input_kinds.catalog import TableEntry, describe_tables, is_mentioned
from agentnb.values.text import count, first_few

_MOST_FILES = 20
_FILES_OPENED = 3  # text files
_LINES = 6
# In characters.
_ALL_TABLES, _ONE_FILE, _USEFUL = 8000, 3000, 400
_LONGEST_LINE, _START, _WIDE_START = 300, 4096, 2**20


def for_document(paths: Sequence[str], sharing: SharingPolicy) -> list[str]:
    """These lines pick a document's folder in the store, so their wording is fixed."""
    lines = [
        _plain(path, sharing.file_start(path, _START) if n < _FILES_OPENED else None)
        for n, path in enumerate(paths[:_MOST_FILES])
    ]
    return lines + _more(len(paths))


def for_code(paths: Sequence[str], sharing: SharingPolicy, mentioned: Set[str]) -> list[str]:
    """Databases, workbooks and Parquet files by their tables, and text files by their first lines."""
    logs = {log for path in paths[:_MOST_FILES] for log in (*with_logs([path])[1:], f"{path}-shm")}
    groups = _parquet_folders([path for path in paths if path not in logs])
    lines: list[str] = []
    room, opened = _ALL_TABLES, 0
    for path, parts in islice(groups.items(), _MOST_FILES):
        limit = min(_ONE_FILE, max(_USEFUL, room // (min(len(groups), _MOST_FILES) - len(lines))))
        text = ""
        with suppress(Exception):  # a damaged file can raise anything, and its library may be missing
            text = _folder(path, parts, sharing, mentioned, limit) if parts else ""
            text = text or _tables(path, sharing, mentioned, limit)
        room -= len(text)
        if not text and not parts:
            start = sharing.file_start(path, _WIDE_START) if opened < _FILES_OPENED else None
            opened += start is not None
            text = _plain(path, start) + _cut(path, start or "", mentioned)
        lines.append(text or f"The folder {path!r} holds {count(len(parts), 'Parquet file')}.")
    return lines + _more(len(groups))


def _more(total: int) -> list[str]:
    return [f"There are {total - _MOST_FILES} more files like these."] if total > _MOST_FILES else []


def _plain(path: str, start: str | None) -> str:
    headline = f"The file {path!r} ({os.path.getsize(path):,} bytes) can be read."
    if start is None:
        return headline
    lines = (line[:_LONGEST_LINE] for line in start.splitlines()[:_LINES])
    return "\n".join([f"{headline} It starts:", "```", *lines, "```"])


def _cut(path: str, start: str, mentioned: Set[str]) -> str:
    """Say that lines are cut, and of a delimited file what columns it has."""
    if all(len(line) <= _LONGEST_LINE for line in start.splitlines()[:_LINES]):
        return ""
    text = f"\nLong lines are cut at {_LONGEST_LINE} characters."
    if not path.lower().endswith((".csv", ".tsv", ".tab", ".psv")):
        return text
    with suppress(csv.Error):
        header = _header(max((_rows(start, delimiter) for delimiter in "\t;|,"), key=_evenness))
        if len(header) > 1 and "\n" in start.replace("\r", "\n"):
            table = TableEntry("its first full row", [(name, "") for name in header])
            return "\n".join([text, *describe_tables([table], True, mentioned, 2 * _USEFUL)])
    return text


def _rows(start: str, delimiter: str) -> list[list[str]]:
    return [row for row in islice(csv.reader(io.StringIO(start, None), delimiter=delimiter), 20) if row]


def _evenness(rows: list[list[str]]) -> int:
    """How many rows are split alike. A decimal comma splits the rows of numbers, but not their header."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _header(rows: list[list[str]]) -> list[str]:
    """The first row that is as wide as the table and mostly filled, which a title above it is not."""
    widths = [len(row) for row in rows]
    full = (row for row in rows if 2 * len(row) > max(widths) and 2 * sum(map(bool, row)) > len(row))
    return next(full, [])


def _tables(path: str, sharing: SharingPolicy, mentioned: Set[str], limit: int) -> str:
    if not (file_format := format_of(path)):
        return ""
    with contents(path, file_format, sharing.shares_values) as found:
        start = f"{_plain(path, None)} It is {found.kind}{':' if found.tables else ' with no tables.'}"
        lines = describe_tables(found.tables, sharing.shares_values, mentioned, limit - len(start))
        return "\n".join([start, *lines, *found.remarks])


def _parquet_folders(paths: Sequence[str]) -> dict[str, list[str]]:
    """Each folder that is one table, with its parts, and each other file, with none."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folders.setdefault(_table_folder(path), []).append(path)
    found: dict[str, list[str]] = {}
    for folder, files in folders.items():
        parts = [path for path in files if not os.path.basename(path).startswith("_")]  # as `_SUCCESS` is
        is_split = len(parts) > 1 or any(os.path.dirname(path) != folder for path in parts)
        if folder != "." and is_split and _are_parts(parts):
            found[folder] = parts
        else:
            found |= {path: [] for path in files}
    return found


def _table_folder(path: str) -> str:
    """The folder above any partitions, such as `year=2024`."""
    return str(next(folder for folder in PurePosixPath(path).parents if "=" not in folder.name))


def _are_parts(paths: Sequence[str]) -> bool:
    with suppress(Exception):
        return all(path.lower().endswith((".parquet", ".pq")) for path in paths) and bool(
            parquet_table(paths)
        )
    return False


def _folder(folder: str, parts: list[str], sharing: SharingPolicy, mentioned: Set[str], limit: int) -> str:
    inside = [PurePosixPath(path).relative_to(folder) for path in parts]
    start = f"The folder {folder!r} can be read as one table. It holds {count(len(parts), 'Parquet file')}"
    if keys := [name.partition("=")[0] for name in inside[0].parent.parts]:
        start += f", partitioned by the further columns {', '.join(keys)}"
    if sharing.shares_values or not keys:  # a partition's name is a value
        names = sorted(map(str, inside), key=lambda name: not is_mentioned(name.split(".")[0], mentioned))
        start += f": {first_few(names, 3)}"
    lines = describe_tables([parquet_table(parts)], sharing.shares_values, mentioned, limit - len(start))
    return "\n".join([start, *lines])
