"""What the model is told about the granted files."""

import os
import re
from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from agentnb.context import file_names, sheets, text_files
from agentnb.context.data_files import contents, format_of, parquet_table
from agentnb.context.file_choice import by_relevance, unlike_the_rest
from agentnb.context.sharing import SharingPolicy
from agentnb.context.sheet_text import describe_sheets
from agentnb.sandbox.files import with_logs
from agentnb.text.phrases import count
from agentnb.text.words import mentioned_in
from agentnb.values.snapshots.catalog import describe_tables

ROOM = 18_000  # characters, as are these
_ONE_FILE, _USEFUL = 4000, 400
_MOST_FILES = 20
_XML_FOR_A_CHARACTER = 500  # bytes of a workbook, so that many of them take little longer than one
_FEW, _AT_LEAST = 8, 3  # files: a few are all described, and of more at least so many


def for_document(paths: Sequence[str], sharing: SharingPolicy) -> list[str]:
    """These lines pick a document's folder in the store, so their wording and numbers are fixed."""
    lines = [_headline(path) for path in paths[:20]]
    for n, path in enumerate(paths[:3]):
        if (start := sharing.file_start(path, 4096)) is not None:
            first = (line[:300] for line in start.splitlines()[:6])
            lines[n] = "\n".join([f"{lines[n]} It starts:", "```", *first, "```"])
    return lines + [f"There are {len(paths) - 20} more files like these."] * (len(paths) > 20)


def for_code(paths: Sequence[str], sharing: SharingPolicy, task: str, room: int = ROOM) -> list[str]:
    """The names of all the files, unless each is described, and then those that the task is about."""
    if not paths:
        return []
    paths, mentioned = _without_logs(paths), mentioned_in(task)
    tables = _parquet_folders(paths)
    parts = {path for some in tables.values() for path in some}
    sources = [*(path for path in paths if path not in parts), *tables]
    ranked = list(islice(by_relevance(sources, task, sharing.shares_values), _MOST_FILES))
    if len(ranked) > _FEW and sharing.shares_values:  # else no look can make up for what is left out
        ranked = [pair for n, pair in enumerate(ranked) if pair[1] or n < _AT_LEAST]
    chosen = [path for path, _ in ranked]
    if sharing.shares_values and len(chosen) < len(sources):
        chosen = _with_other_layouts(chosen, sources)
    names = _names(paths, sharing, room // 3) if len(sources) > 1 or parts else ""
    described: list[str] = []
    room -= len(names)
    for path in chosen:
        if described and room < _USEFUL:
            break
        limit = min(_ONE_FILE, max(_USEFUL, room // min(len(chosen) - len(described), 4)))
        if path in tables:
            described.append(_folder(path, tables[path], sharing, mentioned, limit))
        else:
            described.append(_file(path, sharing, mentioned, limit))
        room -= len(described[-1])
    return described if len(described) == len(paths) and not parts else [names, *described]


def _with_other_layouts(chosen: list[str], paths: Sequence[str]) -> list[str]:
    """Code that is written from one file of a folder would misread a file that is laid out otherwise."""

    def folder(path: str) -> str:
        return file_names.shape(os.path.dirname(path))

    folders = set(map(folder, chosen))
    pairs = list(islice(unlike_the_rest([path for path in paths if folder(path) in folders]), _AT_LEAST))
    others = [other for other, _ in pairs]
    shown = {folder(path) for path in chosen if path not in others}
    usual = [path for _, path in pairs if folder(path) not in shown]
    return list(dict.fromkeys([*chosen[:_FEW], *others, *usual, *chosen[_FEW:]]))


def unless_named(paths: Sequence[str], sharing: SharingPolicy, task: str, room: int) -> list[str]:
    """Only their names, unless the task has that of one, or of its folder."""
    names = {
        name for path in paths for name in (PurePosixPath(path).name, f"{PurePosixPath(path).parent.name}/")
    }
    if not paths or any(name in task for name in names - {"/"}):
        return for_code(paths, sharing, task, room)
    return [_names(_without_logs(paths), sharing, room // 3)]


def _without_logs(paths: Sequence[str]) -> list[str]:
    """A database's log goes with it, and is no file to read."""
    owners = {re.sub(r"(-wal|-shm|-journal|\.wal)$", "", path): path for path in paths}
    databases = [path for path in paths if owners.get(path, path) != path]
    logs = {log for path in databases for log in (*with_logs([path])[1:], f"{path}-shm")}
    return [path for path in paths if path not in logs]


def _names(paths: Sequence[str], sharing: SharingPolicy, room: int) -> str:
    start = f"{count(len(paths), 'file')} can be read"
    # A partition's name is a value.
    shown = [path if sharing.shares_values else re.sub(file_names.PARTITION, "*", path) for path in paths]
    lines = file_names.listing(shown, room)
    if shown != list(paths):  # the counts would be those of one partition
        lines = re.sub(r" \([\d,]+ files[^)]*\)", "", lines)
    if "{" in lines:
        start += ". Braces stand for each of their values, so {08..10,12} is 08, 09, 10 and 12"
    return f"{start}:\n{lines}"


def _headline(path: str) -> str:
    return f"The file {path!r} ({os.path.getsize(path):,} bytes) can be read."


def _file(path: str, sharing: SharingPolicy, mentioned: Set[str], limit: int) -> str:
    """A workbook by its cells, a database or a Parquet file by its tables, and a text file by its lines."""
    start = _headline(path)
    with suppress(Exception):  # a damaged file can raise anything, and its library may be missing
        if (file_format := format_of(path)) in ("excel", "workbook"):
            book = sheets.read(path, file_format, _XML_FOR_A_CHARACTER * limit)
            lines = describe_sheets(book, sharing.shares_values, mentioned, limit - len(start))
            return "\n".join([f"{start} It is a workbook with {count(len(book), 'sheet')}:", *lines])
        if file_format:
            with contents(path, file_format) as found:
                start = f"{start} It is {found.kind}{':' if found.tables else ' with no tables.'}"
                lines = describe_tables(found.tables, sharing.shares_values, mentioned, limit - len(start))
                return "\n".join([start, *lines, *found.remarks])
        if sharing.shares_values:
            return f"{start} {text_files.preview(path, mentioned, limit)}".rstrip()
    return _headline(path)


def _parquet_folders(paths: Sequence[str]) -> dict[str, list[str]]:
    """Each folder that is one table, with its parts."""
    found, tried = {}, 0
    for files in file_names.grouped(paths, _table_folder):
        folder = _table_folder(files[0])
        parts = [path for path in files if not os.path.basename(path).startswith("_")]  # as `_SUCCESS` is
        is_split = len(parts) > 1 or any(os.path.dirname(path) != folder for path in parts)
        if folder != "." and is_split and all(path.lower().endswith((".parquet", ".pq")) for path in parts):
            if (tried := tried + 1) > 5 * _MOST_FILES:
                break
            with suppress(Exception):  # they have different columns, or one is damaged
                parquet_table(parts)
                found[folder] = parts
    return found


def _table_folder(path: str) -> str:
    """The folder above any partitions, such as `year=2024`."""
    return re.sub(r"((^|/)[^/]*=[^/]*)+$", "", os.path.dirname(path)) or "."


def _folder(folder: str, parts: list[str], sharing: SharingPolicy, mentioned: Set[str], limit: int) -> str:
    start = f"The folder {folder!r} can be read as one table. It holds {count(len(parts), 'Parquet file')}"
    if keys := [name.partition("=")[0] for name in PurePosixPath(parts[0]).relative_to(folder).parent.parts]:
        start += f", partitioned by the further columns {', '.join(keys)}"
    lines = describe_tables([parquet_table(parts)], sharing.shares_values, mentioned, limit - len(start))
    return "\n".join([start, *lines])
