"""`sqlalchemy.inspect`, for the sandbox. SQLAlchemy writes these statements, so they pass no guard."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentnb.databases.failures import Refused

if TYPE_CHECKING:
    from sqlalchemy import Connection

OPTIONS = (
    "schema",
    "filter_names",
    "kind",
    "scope",
    "table_name",
    "view_name",
    "sequence_name",
    "index_name",
)
_METHODS = re.compile(
    r"(get|has)_(multi_)?(\w+_names|columns|pk_constraint|foreign_keys|indexes|index|table|sequence|schema"
    r"|(unique|check)_constraints|table_(options|comment|oid)|view_definition)|_load_(enums|domains)"
)


def is_inspecting(method: str) -> bool:
    """Say whether this method of a dialect is one that the inspector calls."""
    return bool(_METHODS.fullmatch(method))


def inspect(ours: "Connection", method: str, args: Sequence[Any], options: Mapping[str, Any]) -> object:
    """The arguments come from the sandbox. They are plain data, which SQLAlchemy binds or quotes."""
    from sqlalchemy.engine import ObjectKind, ObjectScope

    if not is_inspecting(method) or not options.keys() <= {*OPTIONS}:
        raise Refused("this is not among the ways to inspect a database", method)
    enums = {
        name: kind(options[name])
        for name, kind in (("kind", ObjectKind), ("scope", ObjectScope))
        if name in options
    }
    found = getattr(ours.dialect, method)(ours, *args, **{**options, **enums})
    return (
        [(key, _shown(each)) for key, each in dict(found).items()] if "_multi_" in method else _shown(found)
    )


def _shown(found: object) -> object:
    """Among the options of a federated table in MySQL is another server's address, with its password."""
    if isinstance(found, dict):
        return {name: value for name, value in found.items() if not name.endswith("_connection")}
    return found
