"""Rewrite a Python regular expression so that RE2, Rust and Java all match what `fullmatch` does.

Left as it is, it would change its meaning: `\\d`, `\\w`, `\\s`, `.` and `$` differ from engine to engine.
"""

import re
from importlib import import_module
from typing import Any

_SPACE = r"\x{9}-\x{d}\x{1c}-\x{20}\x{85}\p{Z}"
_UNICODE = {"DIGIT": r"\p{Nd}", "WORD": r"\p{L}\p{N}_", "SPACE": _SPACE}
_ASCII = {"DIGIT": "0-9", "WORD": "0-9A-Za-z_", "SPACE": r"\x{9}-\x{d}\x{20}"}


class NotPortable(Exception):
    """The pattern has a part that some engine lacks."""


def portable(pattern: re.Pattern[str]) -> str:
    parsed = import_module("re._parser").parse(pattern.pattern, pattern.flags)
    body = _sequence(parsed, pattern.flags)
    return rf"\A(?{'i' if pattern.flags & re.IGNORECASE else ''}:{body})\z"


def _sequence(parts: Any, flags: int) -> str:
    return "".join(_part(str(kind), value, flags) for kind, value in parts)


def _part(kind: str, value: Any, flags: int) -> str:
    match kind, value:
        case "LITERAL", code:
            return _character(code)
        case "NOT_LITERAL", code:
            return f"[^{_character(code)}]"
        case "ANY", _:
            return "(?s:.)" if flags & re.DOTALL else r"[^\n]"
        case "IN", items:
            return _class([(str(name), item) for name, item in items], flags)
        case "BRANCH", (_, choices):
            return f"(?:{'|'.join(_sequence(choice, flags) for choice in choices)})"
        case "SUBPATTERN", (_, 0, 0, inner):
            return f"(?:{_sequence(inner, flags)})"
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inner):
            return f"(?:{_sequence(inner, flags)}){{{least},{'' if str(most) == 'MAXREPEAT' else most}}}"
        case "AT", place if str(place).startswith("AT_BEGINNING") and not flags & re.MULTILINE:
            return r"\A"
        case "AT", place if str(place).startswith("AT_END") and not flags & re.MULTILINE:
            return r"\z"
    raise NotPortable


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
