"""Counts, lists and clipped text, as every message writes them."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"[: max(width, 0)]


def encodable(text: str) -> str:
    """Escape any lone surrogate, such as half an emoji, which no message or file can hold as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def abridge(text: str, limit: int, gap: str = "\n[… {:,} characters …]\n") -> str:
    """Cut the middle out of long text: its start says what failed, and its end often says why."""
    if len(text) <= limit:
        return text
    return text[: limit * 2 // 3] + gap.format(len(text) - limit) + text[-(limit // 3) :]


def first_few(items: Sequence[str], most: int) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def and_more(shown: Sequence[str], total: int) -> list[str]:
    """The items that there is room for, and then a count of any others."""
    return [*shown, f"and {total - len(shown):,} more"] if len(shown) < total else list(shown)


def joined(items: Sequence[str], last: str = "and") -> str:
    """Write a list as a sentence has it, such as "a, b and c"."""
    *first, final = [*items[:5], f"{len(items) - 5} more"] if len(items) > 6 else items
    return f"{', '.join(first)} {last} {final}" if first else final


def quoted(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in names]


def fence_for(text: str) -> str:
    """Give a Markdown fence that nothing in the text can close."""
    return "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def fenced(text: str, language: str = "") -> str:
    fence = fence_for(text)
    return f"{fence}{language}\n{text}\n{fence}"


def digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:10]
