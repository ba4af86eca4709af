"""The secrets in granted files, so that they are known wherever the code then prints them."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from agentnb.context import shapes
from agentnb.context.columns import SecretColumn, of_source, secret_column
from agentnb.context.data_files import contents, format_of
from agentnb.sandbox.files import open_keeping_locks
from agentnb.values.secret_labels import secrecy

_MOST_FILES = 500
_START, _ALL_SEARCHED = 2**20, 2**21  # bytes of one file and of all, in which labelled values are sought
_HEADER_LINES = 6  # a title may stand above the header
_SETTINGS = (".env", ".ini", ".cfg", ".conf", ".properties", ".yaml", ".yml", ".toml", "credentials")


def in_files(paths: Sequence[str]) -> Iterator[SecretColumn]:
    room = _ALL_SEARCHED
    for path in paths[:_MOST_FILES]:
        with suppress(Exception):  # a damaged file can raise anything, and its library may be missing
            if file_format := format_of(path):
                with contents(path, file_format, sample=True) as found:
                    yield from found.secret_columns()
                continue
            with open_keeping_locks(path) as file:
                start = file.read(max(min(_START, room), 2**12))
            if b"\0" not in start:
                text = start.decode("utf-8-sig", "replace")
                if ":" in text or "=" in text:
                    room -= len(start)
                    spans = shapes.labelled(text, is_code=not path.lower().endswith(_SETTINGS))
                    yield from secret_column("secret", [text[begin:end] for begin, end in spans])
                yield from _delimited(path, text)


def _delimited(path: str, start: str) -> Iterator[SecretColumn]:
    import pyarrow as pa
    import pyarrow.csv

    for above, line in enumerate(islice(start.splitlines(), _HEADER_LINES)):
        for delimiter in ",;\t|":
            header = [label.strip() for label in next(csv.reader([line], delimiter=delimiter), [])]
            wanted = {str(at): label for at, label in enumerate(header) if secrecy(label)}
            if wanted and (len(header) > 1 or line.strip().isidentifier()):
                table = pyarrow.csv.read_csv(
                    path,
                    pyarrow.csv.ReadOptions(
                        skip_rows=above + 1, column_names=list(map(str, range(len(header))))
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=lambda _: "skip"
                    ),
                    pyarrow.csv.ConvertOptions(include_columns=list(wanted), strings_can_be_null=True),
                )
                yield from of_source(None, pa.table(table.columns, names=list(wanted.values())))
                return
