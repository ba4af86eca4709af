"""The sandbox's `engine` is SQLAlchemy's own, of the user's dialect, so that libraries treat it as theirs."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from typing import Any

from agentnb.databases import remote
from agentnb.databases.inspecting import OPTIONS, is_inspecting
from agentnb.databases.psycopg_connections import driver_of
from agentnb.databases.sources import Source

_SHARED_OPTIONS = ("schema_translate_map", "no_parameters")


@dataclass(frozen=True)
class Blueprint:
    """All that the sandbox learns of an engine."""

    database: int
    dialect: Any  # its class
    paramstyle: str
    options: dict[str, Any]


def reduce(source: Source) -> tuple[Any, ...]:
    """Say how to pickle it: the user's own in the kernel, or one that was made here in the sandbox."""
    if source.kind == "psycopg":
        kind = (
            remote.Psycopg2Connection if driver_of(source.value) == "psycopg2" else remote.PsycopgConnection
        )
        return kind, (source.key,)
    dialect, options = source.value.dialect, source.value.get_execution_options()
    shared = {name: options[name] for name in _SHARED_OPTIONS if name in options}
    blueprint = vars(dialect).get("blueprint") or Blueprint(
        source.key, type(dialect), dialect.paramstyle, shared
    )
    return restore, (blueprint, source.kind == "connection")


def restore(blueprint: Blueprint, connected: bool) -> Any:
    from sqlalchemy import URL, Engine, NullPool, event

    dialect = blueprint.dialect(paramstyle=blueprint.paramstyle)
    overrides: dict[str, object] = {
        name: partial(_inspect, blueprint.database, name) for name in filter(is_inspecting, dir(dialect))
    }
    overrides |= dict.fromkeys(("set_isolation_level", "set_readonly", "set_deferrable"), _nothing)
    overrides |= {"is_disconnect": _nothing, "supports_server_side_cursors": False}
    overrides |= dict.fromkeys(("_psycopg_Json", "_psycopg_Jsonb"), json.dumps)  # the SQL has its cast
    overrides["has_table"] = _has_table(blueprint.database)
    vars(dialect).update(overrides, dbapi=remote, loaded_dbapi=remote, blueprint=blueprint)

    def initialize(*_: object) -> None:
        found = remote.ask(blueprint.database, "dialect").value
        if found.get("is_mariadb"):  # which has other types and keywords
            dialect._set_mariadb(True, found["server_version_info"])
        vars(dialect).update({name: value for name, value in found.items() if name not in overrides})

    creator: Callable[[], Any] = partial(remote.Connection, blueprint.database)
    pool = NullPool(creator, dialect=dialect)
    event.listen(pool, "first_connect", initialize)
    url = URL.create(f"{dialect.name}+{dialect.driver}")
    engine = Engine(pool, dialect, url, execution_options=blueprint.options)
    if not connected:
        return engine
    connection = engine.connect()
    ends = {name: remote.not_by_the_code(getattr(connection, name)) for name in ("commit", "rollback")}
    vars(connection).update(ends, close=remote.refuse_close)
    return connection


def _has_table(database: int) -> Callable[..., object]:
    """pandas asks whether each statement is a table's name, which should not cost a trip to the server."""

    @cache
    def names() -> set[str]:
        found: set[str] = set()
        for kind in ("table", "view", "materialized_view"):
            with suppress(NotImplementedError):
                found.update(map(str.lower, _inspect(database, f"get_{kind}_names", None)))
        return found

    def has_table(connection: object, name: str, schema: str | None = None, **_: object) -> object:
        if not schema and re.search(r"(?i)select\s", name) and name.lower() not in names():
            return False
        return _inspect(database, "has_table", connection, name, schema)

    return has_table


def _inspect(database: int, method: str, connection: object, *args: object, **options: object) -> Any:
    wanted = {name: value for name, value in options.items() if name in OPTIONS}
    # By way of JSON, a name loses SQLAlchemy's subclass of `str`.
    text = json.dumps(
        [args, wanted], default=lambda other: other.value if isinstance(other, Enum) else [*other]
    )
    return remote.ask(database, "inspect", method, *json.loads(text)).value


def _nothing(*_: object) -> None:
    pass
