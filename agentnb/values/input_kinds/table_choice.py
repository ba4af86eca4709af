"""Which of a database's tables a task is likely to be about. It decides only what is described first."""

import math
from collections import Counter
from collections.abc import Callable, Sequence, Set
from functools import cache

from agentnb.databases.catalog import Table
from agentnb.text.words import Asked, folded, is_among, is_unspaced, parts_of

_NAME, _COLUMN, _COMMENT, _NEIGHBOUR = 6, 1, 0.7, 1.5  # what a match in each is worth


def name_matches(name: str, asked: Asked) -> dict[str, float]:
    """Each word that is in the name, with how much of the name the task covers. `lineitem` has no gaps."""
    own, whole = parts_of(name), folded(name)
    found = asked.found_in(own)
    found |= {word for word in asked.words if len(word) > 3 and word[: max(len(word) - 1, 4)] in whole}
    covered = sum(len(part) for part in own if asked.found_in([part])) or sum(map(len, found))
    return dict.fromkeys(sorted(found), min(covered / (sum(map(len, own)) or 1), 1))


def in_comment(text: str, asked: Asked) -> set[str]:
    """In a sentence, the shortest words are the commonest, and say the least."""
    return {word for word in asked.found_in(parts_of(text)) if len(word) > 3 or is_unspaced(word[0])}


def is_named(table: Table, mentioned: Set[str]) -> bool:
    name = table.name.strip('"`[]')
    return name.casefold() in mentioned if name.isascii() else is_among(name, mentioned)


def ranked(tables: Sequence[Table], mentioned: Set[str]) -> list[Table]:
    """First the best table for each of the task's words, then by all words and by keys that lead to those."""
    asked = Asked(" ".join(mentioned))
    in_label = cache(lambda text: asked.found_in(parts_of(text)))  # most columns are named as others are
    matches = {table: _matches(table, asked, in_label) for table in tables}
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


def _matches(table: Table, asked: Asked, in_label: Callable[[str], Set[str]]) -> dict[str, float]:
    labels, _, comments = zip((table.schema, "", table.comment), *table.columns, strict=True)
    return (
        {word: _COMMENT for text in set(comments) - {""} for word in in_comment(text, asked)}
        | {word: _COLUMN for text in labels for word in in_label(text)}
        | {word: _COLUMN + _NAME * share for word, share in name_matches(table.name, asked).items()}
    )
