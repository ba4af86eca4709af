"""The secrets in granted files, so that they are known wherever the code then prints them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from agentnb.context import delimited, shapes, sheets, text_files
from agentnb.context.cell_secrets import TOP_ROWS, is_label, may_have_labels, secrets_among
from agentnb.context.columns import SecretColumn, secret_column, texts_of
from agentnb.context.data_files import contents, format_of
from agentnb.context.sheet_labels import label_rows

_START, _ALL_SEARCHED = 2**20, 2**21  # bytes of one file and of all, in which labelled values are sought
_TOP = 2**16  # bytes of each file, in which the labels of columns are sought
_SETTINGS = (".env", ".ini", ".cfg", ".conf", ".properties", ".yaml", ".yml", ".toml", "credentials")
# Nobody knows which one the code will choose, so a secret is masked as each would read it.
_LEGACY_ENCODINGS = (
    *("cp1252", "latin-1", "cp1250", "cp1251", "cp1256", "cp874"),
    *("cp932", "gb18030", "big5", "cp949"),
)
_BETWEEN_CELLS = re.compile(rf'[{delimited.SEPARATORS}"\r\n]')
_BY_BYTES, _ESCAPED = ("utf-8", "ascii"), "backslashreplace"


def in_files(paths: Sequence[str]) -> Iterator[SecretColumn]:
    """A text file is searched at both ends, since a preview shows both."""
    room = _ALL_SEARCHED
    for path in paths:
        with suppress(Exception):  # a damaged file can raise anything, and its library may be missing
            if (file_format := format_of(path)) in ("excel", "workbook"):
                yield from _of_workbook(path, file_format)
                continue
            if file_format:
                with contents(path, file_format) as found:
                    yield from found.secret_columns()
                continue
            is_code = not path.lower().endswith(_SETTINGS)
            if text := text_files.read(path, max(min(_START, room), 2**12) if is_code else _START):
                ends = f"{text.start}\n{text.end}"
                if ":" in ends or "=" in ends or "PRIVATE KEY" in ends:
                    room -= len(ends)
                    yield from _labelled(ends, is_code)
                yield from _in_each_reading(path, text.encoding, is_code)


def _labelled(text: str, is_code: bool) -> Iterator[SecretColumn]:
    spans = (*shapes.labelled(text, is_code), *shapes.private_keys(text))
    if values := [text[begin:end] for begin, end in spans]:
        yield from secret_column("secret", values)


def _of_workbook(path: str, file_format: str) -> Iterator[SecretColumn]:
    """A long sheet is read whole only if one of its ends has a secret label."""
    found = sheets.read(path, file_format, _TOP)
    if any((sheet.unread or sheet.is_cut) and any(secrets_among(sheet.rows)) for sheet in found):
        found = sheets.read(path, file_format, None)
    for sheet in found:
        labels = set(label_rows(sheet))
        for each in secrets_among(sheet.rows):
            rows = (number for number in each.rows if not {number, each.header} <= labels)
            yield SecretColumn(each.label, texts_of(sheet.rows[number][each.column] for number in rows))


def _in_each_reading(path: str, encoding: str, is_code: bool) -> Iterator[SecretColumn]:
    with text_files.opened(path) as file:
        top = file.read(_TOP)
        top += file.readline(_START) if encoding in _BY_BYTES else b""
        is_whole = not file.read(1)
    later: dict[tuple[str, int, int], dict[int, str]] = {}
    for text in {top.decode(each, _ESCAPED).removeprefix("\ufeff") for each in _readings(top, encoding)}:
        if not may_have_labels(text):
            continue
        if encoding == "ascii":  # escapes hide a label such as 密码
            yield from _labelled(text, is_code)
        searched = text
        if not any(map(is_label, set(_BETWEEN_CELLS.split(text)))):  # only one over two rows is left to find
            searched = "".join(text.splitlines(keepends=True)[:TOP_ROWS])
        for rows in delimited.layouts(searched):
            width, _ = delimited.commonest_width(rows)
            cells = {n: filled for n, row in enumerate(rows) if (filled := row.filled())}
            for found in secrets_among(cells, partial(_may_be_label, text_files.is_table(path), width)):
                yield SecretColumn(
                    found.label, texts_of(cells[number][found.column] for number in found.rows)
                )
                if found.header is not None and not (is_whole and searched == text):
                    header = rows[found.header]
                    layout = (header.separator, header.end, max(width, found.column + 1))
                    later.setdefault(layout, {})[found.column] = found.label
    for layout, labels in later.items():
        yield from _whole_columns(path, encoding, *layout, labels)


def _may_be_label(is_table: bool, width: int, number: int, label: str) -> bool:
    """A line of prose or of code, or one that was split at the wrong sign, can end in `password` too."""
    is_header = is_table or (number < TOP_ROWS and (width > 1 or label.isidentifier()))
    return is_header and set(delimited.SEPARATORS).isdisjoint(label)


def _readings(data: bytes, encoding: str) -> tuple[str, ...]:
    """A preview shows even valid UTF-8 as escapes, if its file has other bytes elsewhere."""
    if encoding not in _BY_BYTES:
        return (encoding,)
    return _BY_BYTES if text_files.stray_byte(data) is None else (*_BY_BYTES, *_LEGACY_ENCODINGS)


def _whole_columns(
    path: str, encoding: str, separator: str, above: int, width: int, labels: dict[int, str]
) -> Iterator[SecretColumn]:
    """Arrow is far quicker than `csv`, which gets only the rows of another width."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    ragged: list[list[str]] = []

    def keep(row: Any) -> str:
        ragged.extend(each.cells for each in delimited.rows(row.text, separator))
        return "skip"

    names, is_bytes = [str(at) for at in labels], encoding in _BY_BYTES
    with text_files.opened(path) as file:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                skip_rows=above,
                column_names=list(map(str, range(width))),
                encoding="latin-1" if is_bytes else encoding,  # which keeps every byte
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=keep),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    for (at, label), column in zip(labels.items(), table.columns, strict=True):
        more = [row[at] for row in ragged if at < len(row)]
        values = pa.chunked_array([*column.chunks, pa.array(more, pa.large_string())])
        if is_bytes:
            others = values.filter(pc.invert(is_ascii := pc.string_is_ascii(values))).unique().to_pylist()
            stored = [value.encode("latin-1") for value in others]
            readings = _readings(b"\n".join(stored), encoding)
            read = list({value.decode(each, _ESCAPED) for each in readings for value in stored})
            values = pa.chunked_array([*values.filter(is_ascii).chunks, pa.array(read, pa.large_string())])
        yield SecretColumn(label, pc.utf8_trim_whitespace(values))
