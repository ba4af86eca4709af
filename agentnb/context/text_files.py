"""Read a granted text file, and show it whole or by its first and last lines."""

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from agentnb.sandbox.files import open_keeping_locks
from agentnb.values.input_kinds.catalog import TableEntry, describe_tables
from agentnb.values.text import clip, count, fence_for

FIRST_LINES, _LAST_LINES = 10, 5
_WHOLE, _LONGEST_LINE = 2000, 300  # characters
_COUNTED, _START, _END = 2**24, 2**20, 2**16  # bytes
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Text:
    start: str
    end: str  # its last whole lines, if `start` is not all of it
    is_whole: bool
    encoding: str
    remark: str  # on an encoding that code has to name


def read(path: str, most: int) -> Text | None:
    """Read up to `most` bytes, and the last lines of a longer file. A binary file gives None."""
    with open_keeping_locks(path) as file:
        start, end = file.read(most), b""
        is_whole = not file.read(1)
        if not is_whole and file.seekable():
            file.seek(max(os.path.getsize(path) - min(most, _END), 0) // 2 * 2)  # UTF-16 has pairs of bytes
            end = file.read(_END + 1)
    encoding = _MARKS.get(start[:2], "utf-8")
    first, last = (part.decode(encoding, "backslashreplace") for part in (start, end))
    if "\0" in first:
        return None
    last = "".join(_BREAK.split(last, 1)[1:])
    remark = "It starts with a byte-order mark." * first.startswith("\ufeff")
    if encoding != "utf-8":
        remark = "It is UTF-16, not UTF-8."
    elif "\\x" in first + last and (byte := _stray_byte(start) or _stray_byte(end.partition(b"\n")[2])):
        remark = f"It is not UTF-8: it has bytes such as {byte}."
    return Text(first.removeprefix("\ufeff"), last, is_whole, encoding, remark)


def _stray_byte(data: bytes) -> str:
    try:
        codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError as error:
        return f"\\x{data[error.start]:02x}"
    return ""


def preview(path: str, mentioned: Set[str], limit: int) -> str:
    """In about `limit` characters. Only the ends of lines are cut: a secret is known by what precedes it."""
    if not (text := read(path, _COUNTED if os.path.getsize(path) <= _COUNTED else _START)):
        return ""
    if not text.start:
        return "It is empty."
    room = min(limit, _WHOLE)
    if text.is_whole and len(text.start) <= room:
        return f"{text.remark} All of it:\n{_fenced(_lines(text.start))}".lstrip()
    first, total = _lines(text.start[:_START]), _count_lines(text.start) if text.is_whole else None
    width = room if len(first) == 1 else min(_LONGEST_LINE, room // 3)
    head = _fitting(first[:FIRST_LINES], width, room * 2 // 3)
    lines = [*head, *_ending(text, total and total - len(head), width, room // 3)]
    size = (
        f"It has {count(total, 'line')}" if total else "Its first and last lines" if text.end else "It starts"
    )
    shown = f"{text.remark} {size}:\n{_fenced(clip(line, width) for line in lines)}".lstrip()
    if any(len(line) > width for line in lines):
        shown += f"\nLong lines are cut at {width} characters."
        shown += _columns(path, text.start[:_START], mentioned, max(limit - len(shown), limit // 4))
    return shown


def _ending(text: Text, left: int | None, width: int, room: int) -> list[str]:
    """The gap, and the last of the `left` lines. A spreadsheet's empty rows must not crowd out its footer."""
    lines = _lines(text.start[-_END:])[1:] if text.is_whole else _lines(text.end)
    lines = lines[::-1][:left]
    empty = sum(1 for _ in takewhile(re.compile(r"[,;\s]*").fullmatch, lines))
    empty = empty if 1 < empty < len(lines) else 0
    last = _fitting(lines[empty : empty + _LAST_LINES], width, room)[::-1]
    skipped = left and left - len(last) - empty
    gap = ["[…]"] if skipped is None else [f"[… {skipped} lines …]"] if skipped else []
    return [*gap, *last, *([f"[… {empty} lines with no values …]"] if empty else [])]


def _lines(text: str) -> list[str]:
    return _BREAK.sub("\n", text).removesuffix("\n").split("\n") if text else []


def _count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n") + (text[-1] not in "\r\n")


def _fitting(lines: Iterable[str], width: int, room: int) -> list[str]:
    kept: list[str] = []
    for line in lines:
        if (room := room - min(len(line), width) - 1) < 0 and kept:
            break
        kept.append(line)
    return kept


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    return f"{fence_for(text)}\n{text}\n{fence_for(text)}"


def _columns(path: str, start: str, mentioned: Set[str], room: int) -> str:
    """Of a delimited file, whose header may have been cut."""
    if path.lower().endswith((".csv", ".tsv", ".tab", ".psv")) and _BREAK.search(start):
        with suppress(csv.Error):
            header = _header(max((_rows(start, delimiter) for delimiter in "\t;|,"), key=_evenness))
            if len(header) > 1:
                table = TableEntry("its first full row", [(name, "") for name in header])
                return "\n".join(["", *describe_tables([table], True, mentioned, room)])
    return ""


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
