"""Which of a database's tables a task is likely to be about. It decides only what is described first."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cache

from agentnb.databases.catalog import Table

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_FILLERS = "the and for from with that this each per are was has have not all how what which expect assert"
_NAME, _COLUMN, _COMMENT, _NEIGHBOUR = 6, 1, 0.7, 1.5  # what a match in each is worth


def stems(text: str) -> set[str]:
    """Its words, alike in the singular and the plural. `dim_customer` and `OrderLines` have two each."""
    return {word.casefold().rstrip("eisy") or word for word in set(_WORD.findall(text)) if len(word) > 2}


def asked_for(mentioned: Iterable[str]) -> set[str]:
    return stems(" ".join(mentioned)) - stems(_FILLERS)


def name_matches(name: str, asked: Set[str]) -> dict[str, float]:
    """Each word that is in the name, with how much of the name the task covers. `lineitem` has no gaps."""
    own, folded = stems(name), name.casefold()
    found = [word for word in asked if word in own or (len(word) > 3 and word in folded)]
    return dict.fromkeys(found, min(sum(map(len, found)) / (sum(map(len, own)) or 1), 1))


def is_named(table: Table, mentioned: Set[str]) -> bool:
    return table.name.strip('"`[]').casefold() in mentioned


def ranked(tables: Sequence[Table], mentioned: Set[str]) -> list[Table]:
    """First the best table for each of the task's words, then by all words and by keys that lead to those."""
    asked = asked_for(mentioned)
    in_text = cache(lambda text: asked & stems(text))  # most columns are named as others are
    matches = {table: _matches(table, asked, in_text) for table in tables}
    holders = Counter(word for found in matches.values() for word in found)
    rarity = {word: math.log(1 + len(tables) / number) for word, number in holders.items()}
    scores = {
        table: sum(worth * rarity[word] for word, worth in sorted(found.items()))
        for table, found in matches.items()
    }

    def merit(table: Table) -> tuple[bool, float, bool, int]:
        return is_named(table, mentioned), scores[table], not table.schema, len(table.keys)

    best: dict[str, Table] = {}
    for table in sorted(tables, key=merit, reverse=True):
        for word, worth in matches[table].items():
            if word not in best or worth > matches[best[word]][word]:
                best[word] = table
    first = {table.path for table in best.values()} | {t.path for t in tables if is_named(t, mentioned)}
    links = Counter(key.target for table in tables if table.path in first for key in table.keys)
    for table in tables:
        links[table.path] += len(first.intersection(key.target for key in table.keys))
        scores[table] += _NEIGHBOUR * math.log(1 + len(tables)) * min(links[table.path], 3)
    return sorted(tables, key=lambda table: (table.path in first, *merit(table)), reverse=True)


def _matches(table: Table, asked: Set[str], in_text: Callable[[str], Set[str]]) -> dict[str, float]:
    labels, _, comments = zip((table.schema, "", table.comment), *table.columns, strict=True)
    return (
        {word: _COMMENT for text in set(comments) for word in in_text(text)}
        | {word: _COLUMN for text in labels for word in in_text(text)}
        | {word: _COLUMN + _NAME * share for word, share in name_matches(table.name, asked).items()}
    )
