"""Encode the rows that SQLAlchemy fetches."""

from typing import Any

from sqlalchemy.engine import Row, RowMapping, result_tuple

from agentnb.values.codec.type_codec import TypeCodec, require


def _row(labels: list[Any], cells: list[Any]) -> Any:
    require(
        len(labels) == len(cells) and all(type(label) is str for label in labels), "its labels do not fit"
    )
    return result_tuple(labels)(cells)


def _labelled(labels: Any, cells: Any) -> list[list[Any]]:
    return [[str.__str__(label) for label in labels], [*cells]]  # a label may be of a subclass


CODECS = [
    TypeCodec("row", Row, lambda row: _labelled(row._fields, row), _row, (list, list)),
    TypeCodec(
        "mapping",
        RowMapping,
        lambda row: _labelled(row, row.values()),
        lambda labels, cells: _row(labels, cells)._mapping,
        (list, list),
    ),
]
