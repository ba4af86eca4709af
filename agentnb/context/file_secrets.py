"""The secrets in granted files, so that they are known wherever the code then prints them."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentnb.context import shapes, text_files
from agentnb.context.columns import SecretColumn, of_source, secret_column
from agentnb.context.data_files import contents, format_of
from agentnb.values.secret_labels import secrecy

_START, _ALL_SEARCHED = 2**20, 2**21  # bytes of one file and of all, in which labelled values are sought
_SETTINGS = (".env", ".ini", ".cfg", ".conf", ".properties", ".yaml", ".yml", ".toml", "credentials")


def in_files(paths: Sequence[str]) -> Iterator[SecretColumn]:
    """A text file is searched at both ends, since a preview shows both."""
    room = _ALL_SEARCHED
    for path in paths:
        with suppress(Exception):  # a damaged file can raise anything, and its library may be missing
            if file_format := format_of(path):
                with contents(path, file_format, sample=True) as found:
                    yield from found.secret_columns()
                continue
            is_code = not path.lower().endswith(_SETTINGS)
            if text := text_files.read(path, max(min(_START, room), 2**12) if is_code else _START):
                ends = f"{text.start}\n{text.end}"
                if ":" in ends or "=" in ends or "PRIVATE KEY" in ends:
                    room -= len(ends)
                    spans = (*shapes.labelled(ends, is_code), *shapes.private_keys(ends))
                    if values := [ends[begin:end] for begin, end in spans]:
                        yield from secret_column("secret", values)
                yield from _delimited(path, text)


def _delimited(path: str, text: text_files.Text) -> Iterator[SecretColumn]:
    """A title may stand above the header."""
    import pyarrow as pa
    import pyarrow.csv

    for above, line in enumerate(text.start.splitlines()[: text_files.FIRST_LINES]):
        for delimiter in ",;\t|":
            header = [label.strip() for label in next(csv.reader([line], delimiter=delimiter), [])]
            wanted = {str(at): label for at, label in enumerate(header) if secrecy(label)}
            if wanted and (len(header) > 1 or line.strip().isidentifier()):
                table = pyarrow.csv.read_csv(
                    path,
                    pyarrow.csv.ReadOptions(
                        skip_rows=above + 1,
                        column_names=list(map(str, range(len(header)))),
                        encoding=text.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=lambda _: "skip"
                    ),
                    pyarrow.csv.ConvertOptions(include_columns=list(wanted), strings_can_be_null=True),
                )
                yield from of_source(None, pa.table(table.columns, names=list(wanted.values())))
                return
