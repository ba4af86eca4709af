"""Read a granted text file, and show it whole or by its first and last lines."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import IO, Any

from agentnb.context.delimited import Row, first_full_row
from agentnb.sandbox.files import open_keeping_locks
from agentnb.text.phrases import clip, count, fenced
from agentnb.values.snapshots.catalog import TableEntry, describe_tables

_FIRST_LINES, _LAST_LINES = 10, 5
_WHOLE, _LONGEST_LINE = 2000, 300  # characters
_CHECKED, _COUNTED, _START, _END = 2**28, 2**24, 2**20, 2**16  # bytes
_BREAK = re.compile(r"\r\n?|\n")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLE = re.compile(r"(?i)\.(csv|tsv|tab|psv|txt|dat|xls)(\.(gz|bz2|xz|zip))?$")


@dataclass(frozen=True)
class Text:
    start: str
    end: str  # its last whole lines, if `start` is not all of it
    is_whole: bool
    encoding: str  # "ascii" if it is in no form of Unicode, so that its other bytes are escaped
    remark: str  # on an encoding that code has to name


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """Its bytes, which are unpacked if its suffix says so, as pandas has it."""
    suffix = os.path.splitext(path)[1].lower()
    with ExitStack() as stack:
        file = stack.enter_context(open_keeping_locks(path))
        if suffix in _UNPACKERS:
            file = stack.enter_context(_UNPACKERS[suffix](file))
        elif suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            (name,) = archive.namelist()
            file = stack.enter_context(archive.open(name))
        yield file


def is_table(path: str) -> bool:
    """Whether its suffix is one that delimited text is saved under."""
    return bool(_TABLE.search(path))


def _is_packed(path: str) -> bool:
    return path.lower().endswith((*_UNPACKERS, ".zip"))


def read(path: str, most: int) -> Text | None:
    """Read up to `most` bytes, and the last lines of a longer file. A binary file gives None."""
    with opened(path) as file:
        start, end = file.read(most), b""
        is_whole = not file.read(1)
        if not is_whole and not _is_packed(path) and file.seekable():
            file.seek(max(os.path.getsize(path) - min(most, _END), 0) // 4 * 4)  # a character can have four
            end = file.read(_END + 3)
    # This tells the forms of Unicode apart, with a byte-order mark or without.
    form = json.detect_encoding(start).removesuffix("-sig")
    encoding = form + ("-le" if start[:1] == b"\xff" else "-be") * (form in ("utf-16", "utf-32"))
    remark = "It starts with a byte-order mark." * start.startswith(codecs.BOM_UTF8)
    if encoding != "utf-8":
        remark = f"It is {form.upper()}{' with no byte-order mark' * (form == encoding)}, not UTF-8."
    elif stray := _not_utf_8(start, is_whole) or _not_utf_8(re.split(b"[\r\n]", end, maxsplit=1)[-1], True):
        encoding, remark = "ascii", f"{remark} {stray}".lstrip()
    first, last = (part.decode(encoding, "backslashreplace") for part in (start, end))
    # Some exports leave a few NULs in their text.
    allowed = len(first) // 100 if path.lower().endswith((".csv", ".tsv")) else 0
    if first.count("\0") > allowed or (form != "utf-8" and _CONTROL.search(first[:_END])):
        return None
    return Text(first.removeprefix("\ufeff"), "".join(_BREAK.split(last, 1)[1:]), is_whole, encoding, remark)


def stray_byte(data: bytes, is_final: bool = True) -> int | None:
    """Where the first byte lies that is not UTF-8."""
    try:
        codecs.utf_8_decode(data, "strict", is_final)
    except UnicodeDecodeError as error:
        return error.start
    return None


def _not_utf_8(data: bytes, is_final: bool) -> str:
    """Which encoding it is in cannot be known, so the model gets the bytes to judge by."""
    if (at := stray_byte(data, is_final)) is None:
        return ""
    line = data[max(data.rfind(b"\n", 0, at), data.rfind(b"\r", 0, at)) + 1 :][:_LONGEST_LINE]
    shown = clip(_BREAK.split(line.decode("ascii", "backslashreplace"))[0], _LONGEST_LINE)
    return (
        f"It is not UTF-8: it has bytes such as \\x{data[at]:02x}, in this line:\n{_fenced([shown])}\n"
        "Each byte over 127 is written as \\xNN here."
    )


def _checked(path: str, text: Text) -> Text:
    """One byte that is not UTF-8 stops a reader, however deep in the file it lies."""
    with opened(path) as file:
        for _ in range(_CHECKED // _COUNTED):
            if not (lines := file.read(_COUNTED) + file.readline(_END)):
                return text
            if stray := _not_utf_8(lines.lstrip(bytes(range(0x80, 0xC0))), False):
                start, end = (
                    part.encode().decode("ascii", "backslashreplace") for part in (text.start, text.end)
                )
                return replace(text, start=start, end=end, remark=stray)
    return replace(text, remark=f"{text.remark} Only its first {_CHECKED >> 20} MB were checked to be UTF-8.")


def preview(path: str, mentioned: Set[str], limit: int) -> str:
    """In about `limit` characters. Only the ends of lines are cut: a secret is known by what precedes it."""
    if not (text := read(path, _COUNTED if os.path.getsize(path) <= _COUNTED else _START)):
        return ""
    if not text.start:
        return "It is empty."
    if not text.is_whole and text.encoding == "utf-8":
        text = _checked(path, text)
    start, room = text.start[:_START], min(limit, _WHOLE)
    remarks = ["It is compressed, and this is of the text inside." * _is_packed(path), text.remark.strip()]
    remarks.append("Its lines end in CR alone." * ("\r" in start and "\n" not in start))
    if text.is_whole and len(text.start) <= room:
        return " ".join(filter(None, [*remarks, f"All of it:\n{_fenced(_lines(text.start))}"]))
    first, total = _lines(start), _count_lines(text.start) if text.is_whole else None
    width = room if len(first) == 1 else min(_LONGEST_LINE, room // 3)
    full = first_full_row(start) if is_table(path) and len(first) > 1 else None
    head, passed = _beginning(first, full.line if full else 0, width, room * 2 // 3)
    lines = [*head, *_ending(text, total and total - passed, width, room // 3)]
    size = "Its first and last lines" if text.end else "It starts"
    if total:
        size = f"It has {count(total, 'line')}"
        size += " (a quoted value may take several)" * (is_table(path) and '"' in text.start)
    shown = " ".join(filter(None, [*remarks, f"{size}:\n{_fenced(clip(line, width) for line in lines)}"]))
    if any(len(line) > width for line in lines):
        shown += f"\nLong lines are cut at {width} characters."
        if full and len(first[full.line]) > width:
            shown += _columns(full, mentioned, max(limit - len(shown), limit // 4))
    return shown


def _beginning(lines: list[str], table: int, width: int, room: int) -> tuple[list[str], int]:
    """The first lines, and how many they stand for. A long title must not crowd out the table below it."""
    head = _fitting(lines[: max(_FIRST_LINES, table + 4)], width, room)
    if len(head) > table + 1 or table < 2:
        return head, len(head)
    title = _fitting(lines[: table - 1], width, room // 3)
    rest = _fitting(lines[table - 1 : table + 4], width, max(room * 2 // 3, 3 * width + 3))
    skipped = table - 1 - len(title)
    return [*title, *[f"[… {skipped} lines …]"] * bool(skipped), *rest], table - 1 + len(rest)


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
    return fenced("\n".join(lines).replace("\0", "\\x00"))


def _columns(row: Row, mentioned: Set[str], room: int) -> str:
    """Of a delimited file, whose header may have been cut."""
    table = TableEntry(f"line {row.line + 1}, split at {row.separator!r}", [(name, "") for name in row.cells])
    return "\n".join(["", *describe_tables([table], True, mentioned, room)])
