"""Change all the text in a record, as masking must."""

import dataclasses
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from agentnb.record import Chart

T = TypeVar("T")


def map_text(record: T, change: Callable[[str], str]) -> T:
    """The same record with `change` applied to all its text. Values that are not saved are left alone."""
    result: Any = record
    if isinstance(record, str):
        result = change(record)
    elif isinstance(record, list):
        result = [map_text(item, change) for item in record]
    elif isinstance(record, Chart):
        result = Chart(record.kind, _map_strings(record.spec, change))
    elif dataclasses.is_dataclass(record) and not isinstance(record, type):
        texts = (f.name for f in dataclasses.fields(record) if f.name not in _NOT_TEXT)
        result = dataclasses.replace(record, **{n: map_text(getattr(record, n), change) for n in texts})
    return result  # type: ignore[no-any-return]


def _map_strings(spec: str, change: Callable[[str], str]) -> str:
    """Change each string of a JSON text as it reads, not as it is escaped. Base64 is not text."""

    @cache
    def changed(literal: str) -> str:
        text = json.loads(literal)
        return literal if (new := change(text)) == text else json.dumps(new)

    return _JSON_STRING.sub(lambda found: changed(found[1]) if found[1] else found[0], spec)


_JSON_STRING = re.compile(r'"bdata": ?"[\w+/=\\]*"|"data:image[\w+/=\\;,]*"|("(?:[^"\\]++|\\.)*+")')
_NOT_TEXT = {
    "figures",
    "kind",
    "origin",
    "role",
    "signature",
    "status",
    "step",
    "stop",
    "tests_by",
    "value",
    "verdict",
}
