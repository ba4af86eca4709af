"""The secrets among what a live database has answered. No table is scanned for them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from agentnb.cell.task import words
from agentnb.context.columns import SecretColumn, nested_secrets, secret_column
from agentnb.databases.exchange import Exchange
from agentnb.values.describing.secret_labels import JUDGED, are_secrets, as_text, secrecy

_PLACEHOLDER = re.compile(r"%(\(\w+\))?s")
_IN_A_MESSAGE = re.compile(
    r"""(?<!\w)(["'])(?P<quoted>.+?)\1(?!\w)|line \d+: (\.\.\.)?(?P<line>.+?)(\.\.\.)?$"""
)


def secrets_in(answer: Exchange) -> Iterator[SecretColumn]:
    """What the statement itself spells out is none, such as the words of a CASE."""
    named = next(filter(secrecy, [*words(answer.sql), *re.split('["`]', answer.sql)[1::2]]), "")
    literals = set(re.findall("'([^']+)'", answer.sql))
    origins = _origins(answer, named) if named and answer.labels else {}
    for at, label in enumerate(answer.labels):
        cells = partial(_cells, answer, at)
        if origin := label if secrecy(label) else origins.get(at):
            texts = (text for text in _texts(cells(None)) if text not in literals)
            if (first := list(islice(texts, JUDGED))) and are_secrets(origin, first):
                yield from secret_column(origin, [*first, *texts])
        else:
            yield from nested_secrets(label, cells)
    if named and (quoted := _quoted_in(answer)):
        yield from secret_column(named, quoted)


def _cells(answer: Exchange, at: int, most: int | None) -> list[object]:
    return [row[at] for row in islice(answer.rows(), most)]


def _texts(cell: object) -> Iterator[str]:
    """The ways in which it may be printed."""
    match cell:
        case list() | tuple() | dict():
            for item in cell.values() if isinstance(cell, dict) else cell:
                yield from _texts(item)
        case bytes() | memoryview():
            yield from (repr(bytes(cell))[2:-1], cell.hex())
        case UUID() | Decimal():
            yield str(cell) if "." not in str(cell) else ""
        case _ if cell is not None:
            yield as_text(cell)


def _origins(answer: Exchange, named: str) -> dict[int, str]:
    """The secret label that each column is made from, as in `min(api_key)` or `password AS p`."""
    import sqlglot
    from sqlglot import exp

    renamed: dict[str, str] = {}
    only_about = (exp.Predicate, exp.Where, exp.Count, exp.Length)

    def origin(part: Any) -> str:
        nodes = part.walk(prune=lambda node: isinstance(node, only_about))
        names = [node.name for node in nodes if isinstance(node, exp.Column | exp.JSONPathKey)]
        return next(filter(secrecy, (renamed.get(name.lower(), name) for name in names)), "")

    def selects(query: Any) -> list[Any]:
        query = query.unnest()
        return (
            [*selects(query.left), *selects(query.right)] if isinstance(query, exp.SetOperation) else [query]
        )

    try:
        tree = sqlglot.parse_one(_PLACEHOLDER.sub("NULL", answer.sql).replace("%%", "%"), answer.dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return dict.fromkeys(range(len(answer.labels)), named)
    aliases: list[tuple[str, Any]] = [(alias.alias.lower(), alias) for alias in tree.find_all(exp.Alias)]
    aliases += ((c.name.lower(), t.parent) for t in tree.find_all(exp.TableAlias) for c in t.columns)
    while new := {name: label for name, part in aliases if name not in renamed and (label := origin(part))}:
        renamed |= new
    found = {at: renamed.get(label.lower(), "") for at, label in enumerate(answer.labels)}
    for select in selects(tree):
        # A star stands for any number of columns, so those after it are counted from the end.
        parts, shift = select.selects or [select] * len(answer.labels), 0
        for at, part in enumerate(parts):
            shift = len(answer.labels) - len(parts) if part.is_star else shift
            found[at + shift] = origin(part) or found.get(at + shift, "")
    return found


def _quoted_in(answer: Exchange) -> list[str]:
    """A server quotes the value that it could not convert. Its hints quote only names."""
    lines = (line for line in answer.error.splitlines() if not line.startswith("HINT"))
    texts = (found["quoted"] or found["line"] for line in lines for found in _IN_A_MESSAGE.finditer(line))
    return [text for text in texts if text not in answer.sql]
