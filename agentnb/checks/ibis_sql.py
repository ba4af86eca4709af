"""Make a database that Ibis reaches mean what Python does, with nothing created on its server.

Ibis' types are only its guess, and it cannot name a collation. So checks read a table through some SQL.
"""

import datetime as dt
import json
import math
import uuid
from contextlib import suppress
from decimal import Decimal
from typing import Any

import ibis
import ibis.expr.datatypes as types
import ibis.expr.operations as ops
from sqlglot import exp

from agentnb.values.lazy.ibis_engine import dialect_of
from agentnb.values.lazy.ibis_rows import moment, rows_of

OWN, CLOCK = "own_", "clock_"  # before a column's name: as the user has it, and as the time in its zone

# Text is compared by its characters. Unlike a cast, `concat` keeps the blanks that pad a `char(n)`.
_TEXT = {
    "postgres": 'CASE WHEN {0} IS NOT NULL THEN concat({0}) END COLLATE "C"',
    "duckdb": 'CAST({0} AS TEXT) COLLATE "binary"',
    "sqlite": "CAST({0} AS TEXT) COLLATE BINARY",
}
KNOWN = _TEXT.keys()  # any other back end is untried, and taken as Ibis describes it
_JSON_ROWS = {"postgres": "json_array_elements", "sqlite": "json_each"}
_GIVING_NAN = (ops.Field, ops.Power, ops.Divide, ops.Modulus)
_MOMENT = "agentnb_moment"  # for SQLite, whose own functions keep only milliseconds


def framed(table: Any, names: list[str], backend: Any) -> Any:
    """Name the columns, each in the form in which it is compared. Their other forms follow."""
    table = table.select(**{name: table[place] for place, name in enumerate(names)})
    if (dialect := dialect_of(backend)) == "sqlite":
        with suppress(backend.con.OperationalError):  # it exists, and the user has a cursor open
            backend.con.create_function(_MOMENT, 1, lambda cell: cell and str(moment(cell)))
    if dialect not in KNOWN:
        return table.cast({n: "string" for n, kind in table.schema().items() if _is_text(kind)})
    scales = {}
    if dialect == "duckdb" and any(kind.is_decimal() for kind in table.schema().types):
        real = rows_of(table.limit(0), backend).schema  # a union there would lower unequal scales
        scales = {field.name: field.type.scale for field in real if hasattr(field.type, "scale")}
    kinds = table.schema().items()
    columns = {name: _comparable(name, kind, dialect, scales.get(name, 9)) for name, kind in kinds}
    columns |= {OWN + name: (name, kind) for name, kind in kinds if not kind.is_floating()}
    for name, kind in kinds:
        if zone := kind.is_timestamp() and dialect != "sqlite" and kind.timezone:
            columns[CLOCK + name] = f"timezone({exp.convert(zone).sql(dialect)}, {name})", types.timestamp
    alias = f"agentnb_{uuid.uuid4().hex}"
    listed = ", ".join(f"{sql} AS {name}" for name, (sql, _) in columns.items())
    schema = ibis.schema({name: kind.copy(nullable=True) for name, (_, kind) in columns.items()})
    # `Table.sql` would create a view on the server, to learn this schema.
    return ops.SQLStringView(table.alias(alias), f"SELECT {listed} FROM {alias}", schema).to_expr()


def _is_text(kind: Any) -> bool:
    is_coarse = kind.is_interval() and kind.unit.short not in ("s", "ms", "us", "ns")
    return is_coarse or isinstance(
        kind, types.String | types.UUID | types.JSON | types.INET | types.MACADDR | types.Unknown | types.Null
    )


def _comparable(name: str, kind: Any, dialect: str, scale: int) -> tuple[str, Any]:
    """The SQL for a column, and one type for all of its kind, so that no cast between two rounds a value."""
    if _is_text(kind):
        return _TEXT[dialect].format(name), types.string
    if kind.is_floating():  # a mean or a quotient may really be a decimal
        return f"CAST({name} AS {'REAL' if kind.is_float32() else 'DOUBLE PRECISION'})", kind
    if kind.is_decimal():
        number = f"nullif(CAST({name} AS numeric), 'NaN')" if dialect == "postgres" else name
        return number, types.Decimal(38, scale)
    if kind.is_timestamp():
        return f"{_MOMENT}({name})" if dialect == "sqlite" else name, kind.copy(scale=max(kind.scale or 6, 6))
    if kind.is_date() and dialect == "sqlite":
        return f"date({_MOMENT}({name}))", kind
    return name, types.Interval("us") if kind.is_interval() else kind


def loaded(rows: Any, backend: Any) -> Any:
    """The rows of an Arrow table, as part of a statement. A memtable would be written, and committed."""
    if not (elements := _JSON_ROWS.get(dialect_of(backend))):
        return ibis.memtable(rows)
    schema = ibis.Schema.from_pyarrow(rows.schema)
    cells = ([_in_json(cell, backend.name) for cell in column.to_pylist()] for column in rows.columns)
    text = exp.convert(json.dumps(list(zip(*cells, strict=True)), ensure_ascii=False)).sql(backend.name)
    listed = ", ".join(
        f"CAST(value ->> {place} AS {_held(kind, backend)}) AS {name}"
        for place, (name, kind) in enumerate(schema.items())
    )
    return backend.sql(f"SELECT {listed} FROM {elements}({text})", schema=schema)


def _held(kind: Any, backend: Any) -> str:
    if kind.is_timestamp():
        return "TEXT" if backend.name == "sqlite" else "TIMESTAMPTZ" if kind.timezone else "TIMESTAMP"
    if kind.is_integer():
        return "NUMERIC" if kind.is_uint64() else "BIGINT"
    return "INTERVAL" if kind.is_interval() else str(backend.compiler.type_mapper.to_string(kind))


def _in_json(cell: Any, dialect: str) -> Any:
    if getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0):
        raise ValueError("they have nanoseconds")
    match cell:
        case float() if math.isinf(cell):
            return str(cell).replace("inf", "9e999" if dialect == "sqlite" else "Infinity")
        case str() if "\0" in cell:
            raise ValueError("they have a null character")
        case None | int() | float() | str():
            return cell
        case dt.timedelta() if dialect == "postgres":
            return f"{cell // dt.timedelta(microseconds=1)} microseconds"
        case bytes() if dialect == "postgres":
            return rf"\x{cell.hex()}"
        case dt.date() | dt.time() | Decimal():
            return str(cell)
    raise TypeError(f"one is a {type(cell).__name__}")


def mended(table: Any, dialect: str) -> Any:
    """Respell what a database would refuse or round, in what the rules have built on `framed` tables."""
    if dialect not in KNOWN:
        return table

    def mend(node: Any, changed: dict[str, Any] | None) -> Any:
        node = node.copy(**changed) if changed else node
        match node:
            case ops.Cast() if node.arg.dtype.is_boolean() and node.to.is_numeric():  # PostgreSQL needs this
                return ops.Cast(ops.Cast(node.arg, types.int32), node.to)
            case ops.Cast(to=types.Timestamp()) if dialect == "sqlite":
                return _call(_MOMENT, node.arg, node.to)
            case ops.Cast(ops.Literal(str(digits)), types.Decimal()) if dialect != "sqlite":
                return _call("coalesce", ops.Cast(node.arg, _decimal_for(digits)), node.to)
            case ops.Modulus() if dialect == "postgres":  # whose own cast to a decimal keeps 15 digits
                a, b = (side.to_expr().cast("string").cast("decimal") for side in node.args)
                return (a % b.nullif(0)).cast(node.dtype).op()
            case ops.Divide():
                return node.copy(right=node.right.to_expr().nullif(0).op())
            case ops.IsNan() if dialect == "sqlite":  # whose NaN is null
                return ops.IsNull(node.arg)
            case ops.Literal(value=bytes(data)) if dialect == "postgres":  # which Ibis misspells
                return ops.Cast(ibis.literal("".join(rf"\{byte:03o}" for byte in data)), node.dtype)
        return node

    return table.op().replace(mend, filter=lambda node: not isinstance(node, ops.SQLStringView)).to_expr()


def _call(function: str, value: Any, kind: Any) -> Any:
    """Ibis takes its result to be of this type, and writes no cast."""

    def called(value: Any) -> None: ...

    return ibis.udf.scalar.builtin(called, name=function, signature=((value.dtype,), kind))(value).op()


def _decimal_for(digits: str) -> Any:
    whole, _, places = digits.lstrip("-0").partition(".")
    size = len(whole + places)
    return types.Decimal(max(size, 1), len(places)) if size <= 38 and "Inf" not in whole else types.float64


def with_condition(table: Any, name: str, condition: Any, dialect: str) -> Any:
    """Add it as the last column. It sees NaN as null, also if it was written as `orders.price > 0`."""

    def mend(node: Any, changed: dict[str, Any] | None) -> Any:
        node = node.copy(**changed) if changed else node
        if dialect == "sqlite" or not (isinstance(node, _GIVING_NAN) and node.dtype.is_floating()):
            return node
        return node.to_expr().isnan().ifelse(None, node.to_expr()).op()

    (bound,) = table.bind(condition)
    return table.mutate(**{name: bound.op().replace(mend, filter=ops.Value).to_expr()})
