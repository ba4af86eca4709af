"""Rewrite a Python regular expression so that an engine matches what `fullmatch` does.

Left as it is, it would change its meaning: `\\d`, `\\w`, `\\s`, `.` and `$` differ from engine to engine.
"""

import re
import sys
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

_SPACE = r"\x{9}-\x{d}\x{1c}-\x{20}\x{85}\p{Z}"
_UNICODE = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_", "SPACE": _SPACE}
_ASCII = {"DIGIT": "0-9", "WORD": "0-9A-Za-z_", "SPACE": r"\x{9}-\x{d}\x{20}"}
_MOST_REPEATS = 255  # that PostgreSQL can count


class NotPortable(Exception):
    """The pattern has a part that some engine lacks."""


def portable(pattern: re.Pattern[str]) -> str:
    """For RE2, Rust and Java."""
    parsed = import_module("re._parser").parse(pattern.pattern, pattern.flags)
    body = _sequence(parsed, pattern.flags)
    return rf"\A(?{'i' if pattern.flags & re.IGNORECASE else ''}:{body})\z"


def spelled_out(pattern: re.Pattern[str]) -> str:
    """For Python and for PostgreSQL, whose classes and cases depend on the locale: each is listed in full."""
    parsed = import_module("re._parser").parse(pattern.pattern, pattern.flags)
    return rf"\A(?:{_sequence(parsed, pattern.flags, listed=True)})\Z"


def _sequence(parts: Any, flags: int, listed: bool = False) -> str:
    return "".join(_part(kind, value, flags, listed) for kind, value in parts)


def _part(kind: Any, value: Any, flags: int, listed: bool) -> str:
    match str(kind), value:
        case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN", _ if listed:
            return _listed(kind, tuple(value) if isinstance(value, list) else value, flags)
        case "LITERAL", code:
            return _character(code)
        case "NOT_LITERAL", code:
            return f"[^{_character(code)}]"
        case "ANY", _:
            return "(?s:.)" if flags & re.DOTALL else r"[^\n]"
        case "IN", items:
            return _class([(str(name), item) for name, item in items], flags)
        case "BRANCH", (_, choices):
            return f"(?:{'|'.join(_sequence(choice, flags, listed) for choice in choices)})"
        case "SUBPATTERN", (_, 0, 0, inner):
            return f"(?:{_sequence(inner, flags, listed)})"
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inner):
            return _repeated(
                _sequence(inner, flags, listed), least, None if str(most) == "MAXREPEAT" else most
            )
        case "AT", place if str(place).startswith("AT_BEGINNING") and not flags & re.MULTILINE:
            return r"\A"
        case "AT", place if str(place).startswith("AT_END") and not flags & re.MULTILINE:
            return r"\Z" if listed else r"\z"
    raise NotPortable


def _repeated(part: str, least: int, most: int | None) -> str:
    if (most or least) <= _MOST_REPEATS:
        return f"(?:{part}){{{least},{'' if most is None else most}}}"
    first = min(least, _MOST_REPEATS)
    rest = _repeated(part, least - first, most and most - _MOST_REPEATS)
    return _repeated(part, first, _MOST_REPEATS) + rest


@cache
def _listed(kind: Any, value: Any, flags: int) -> str:
    """Ask Python which characters this part matches."""
    parser = import_module("re._parser")
    part = parser.SubPattern(state := parser.State(), [(kind, value)])
    runs = parser.SubPattern(state, [(parser.MAX_REPEAT, (1, parser.MAXREPEAT, part))])
    found = import_module("re._compiler").compile(runs, flags).findall(_alphabet())
    ends = ((rf"\x{ord(end):02x}" if end.isascii() else end for end in (run[0], run[-1])) for run in found)
    return f"[{''.join(map('-'.join, ends))}]"


@cache
def _alphabet() -> str:
    return "".join(map(chr, chain(range(0xD800), range(0xE000, sys.maxunicode + 1))))  # no surrogates


def _class(items: list[tuple[str, Any]], flags: int) -> str:
    named = _ASCII if flags & re.ASCII else _UNICODE
    listed, complements = "", []
    for kind, value in items:
        if kind == "LITERAL":
            listed += _character(value)
        elif kind == "RANGE":
            listed += "-".join(map(_character, value))
        elif kind == "CATEGORY" and "_NOT_" in str(value):
            complements.append(f"[^{named[str(value).rpartition('_')[2]]}]")
        elif kind == "CATEGORY":
            listed += named[str(value).rpartition("_")[2]]
    if items[0][0] != "NEGATE":
        return f"(?:{'|'.join([*complements, *([f'[{listed}]'] if listed else [])])})"
    if complements:
        raise NotPortable
    return f"[^{listed}]"


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else rf"\x{{{code:x}}}"
