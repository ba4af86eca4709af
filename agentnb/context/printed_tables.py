"""Find the cells under a secret label in a table that is already text: CSV, or as a library prints it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile

from agentnb.context.sharing import GAP
from agentnb.text.masking import MASK, Span
from agentnb.values.describing.secret_labels import are_secrets, secrecy

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_WORD = re.compile(r"\S+")
_PADDED = ("┆│", "|")  # polars and DuckDB; Markdown and Spark
_LABEL = re.compile(r"(?!.*\b(import|return|global|lambda) )[^=(){}\[\]]*|[^=(]+ \(\w+\)")
_SPACED = re.compile(r"\w+( \w+)?(, \w+( \w+)?)+")  # as a lazy table is printed
_NO_VALUE = re.compile(
    r"(?i)\W*|.{,2}|nan|none|null|<na>|true|false|str|cat|enum|binary|varchar|blob|(u?int|[iuf])\d+"
    r"|\d+\.\d*[1-9]\d*|\d+ rows.*|\[… \d+ lines.*"
)

Split = Callable[[str], list[Span]]


def secret_cells(text: str) -> Iterator[Span]:
    lines = [(found.start(), found[0].rstrip("\r\n")) for found in _LINE.finditer(text)]
    texts = ["", *(line for _, line in lines), ""]
    for number, (above, header, below) in enumerate(zip(texts, texts[1:], texts[2:], strict=False)):
        for split, is_row in _layouts(above, header, below):
            labels = [header[start:end] for start, end in split(header)]
            if any(map(secrecy, labels)) and all(map(_LABEL.fullmatch, labels)):
                length = sum(1 for _ in takewhile(is_row, islice(texts, number + 2, None)))
                rows = lines[number + 1 : number + 1 + length]
                yield from _cells(text, labels, [(start, split(row)) for start, row in rows])


def _cells(text: str, labels: Sequence[str], rows: Sequence[tuple[int, list[Span]]]) -> Iterator[Span]:
    for at, label in enumerate(labels):
        if secrecy(label):
            spans = [(line + cells[at][0], line + cells[at][1]) for line, cells in rows if at < len(cells)]
            values = {
                span: cell for span in spans if not _NO_VALUE.fullmatch(cell := text[span[0] : span[1]])
            }
            if are_secrets(label, values.values()):
                yield from (span for span, cell in values.items() if cell != MASK)


def _layouts(above: str, header: str, below: str) -> Iterator[tuple[Split, Callable[[str], bool]]]:
    """The ways to read this line as a header: how to split a line, and whether a line is still a row."""
    for marks in (*",;\t", *_PADDED):
        if any(mark in header for mark in marks) and not (marks in ",;" and header[:1].isspace()):
            width = len((split := partial(_delimited, marks))(header))
            is_spaced = marks == "," and ", " in header
            is_prose = is_spaced and (len(split(below)) != width or not _SPACED.fullmatch(header))
            if not is_prose and (len(split(above)) != width or _is_title(above, header)):
                yield split, partial(_is_row, marks)
    # pandas pads each line to one length, and starts the first row with its index.
    if header.startswith(" ") and below[:1].strip() and len(above) != len(header):
        ends = [word.end() for word in _WORD.finditer(header)]
        length = len(header.rstrip("\\"))
        yield partial(_right_aligned, ends), lambda line: len(line.rstrip("\\")) == length or GAP in line


def _is_title(line: str, header: str) -> bool:
    """A sentence, or a line that a spreadsheet has padded with empty cells."""
    return (", " in line and ", " not in header) or line.endswith((",,", ";;", "\t\t"))


def _is_row(marks: str, line: str) -> bool:
    return any(mark in line for mark in marks) or bool(re.match(r"[╞├+]|\[…", line))


def _delimited(marks: str, line: str) -> list[Span]:
    cells = re.finditer(rf'(?:^|(?<=[{marks}])) *(?:"((?:[^"]|"")*)"?|((?:[^{marks}]*[^{marks} ])?))', line)
    spans, done = [], -1
    for cell in cells:
        if cell.start() > done:
            spans.append(cell.span(cell.lastindex or 0))
            done = cell.end()
    return spans


def _right_aligned(ends: Sequence[int], line: str) -> list[Span]:
    """A cell ends where its label does. The first has the index before it, so only its last word counts."""
    words, spans = [word.span() for word in _WORD.finditer(line)], []
    for left, right in zip([0, *ends], ends, strict=False):
        inside = [span for span in words if left < span[1] <= right][-1 if not left else 0 :]
        is_aligned = inside and inside[-1][1] == right and (left or inside[0][0])
        spans.append((inside[0][0], right) if is_aligned else (right, right))
    return spans
