"""Encode polars' frames, series and dtypes. The data travels as Arrow, with the dtype beside it."""

from typing import Any

import polars as pl
import pyarrow as pa

from agentnb.values.codec.lazy_codec import lazy_codec
from agentnb.values.codec.type_codec import TypeCodec, Unsupported, covering, require, same_state_as
from agentnb.values.codec.zones import optional_zone_name

_SIMPLE = (
    *("Null", "Boolean", "String", "Binary", "Date", "Time", "Float16", "Float32", "Float64"),
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64, 128)),
)


def _instance(dtype: Any) -> Any:
    return dtype() if isinstance(dtype, type) else dtype


def _carrier(dtype: Any, nested: bool = False) -> Any:
    """Return the dtype in which values cross Arrow unchanged. It is text for those that only polars knows."""
    dtype = _instance(dtype)
    if not covering(CODECS, type(dtype)):
        raise Unsupported(f"values of the polars dtype {type(dtype).__name__}")
    if isinstance(dtype, pl.Decimal) and dtype.precision is None:  # Arrow would fill one in.
        raise Unsupported("decimals without a precision: cast them to Decimal(38, scale)")
    if nested and isinstance(dtype, pl.Enum | pl.Categorical) and not hasattr(pl, "Categories"):
        raise Unsupported("nested categories, which need polars 1.32")  # Before it, the cast back crashes.
    if isinstance(dtype, pl.Array):
        return pl.Array(_carrier(dtype.inner, True), dtype.size)
    if isinstance(dtype, pl.List):
        return pl.List(_carrier(dtype.inner, True))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _carrier(field.dtype, True) for field in dtype.fields})
    return pl.String() if type(dtype).__name__ in ("Enum", "Categorical", "Int128", "UInt128") else dtype


def _cast(series: pl.Series, dtype: Any) -> pl.Series:
    return series if series.dtype == dtype else series.cast(dtype)


def _to_arrow(series: pl.Series) -> Any:
    return series.to_arrow(compat_level=pl.CompatLevel.oldest())


def _split_series(series: pl.Series) -> tuple[Any, ...]:
    dtype = _instance(series.dtype)
    parts = series.name, dtype, _to_arrow(_cast(series, _carrier(dtype)))
    if dtype.is_nested():  # Some versions of polars garble nested slices and nulls on the way to Arrow.
        parts[-1].validate(full=True)
        if not _join_series(*parts).equals(series):
            raise Unsupported(f"values of dtype {dtype} that this polars cannot turn into Arrow")
    return parts


def _join_series(name: str, dtype: Any, array: Any) -> pl.Series:
    carrier = _carrier(dtype)
    require(array.type == _to_arrow(pl.Series(dtype=carrier)).type, "a series has the wrong type")
    series = _cast(pl.Series(name, array), dtype)
    require(series.dtype == dtype, "a series has the wrong dtype")
    return series


def _join_frame(height: int, columns: list[pl.Series]) -> pl.DataFrame:
    require(all(len(column) == height for column in columns), "a column has the wrong length")
    if not columns:
        return pl.DataFrame(height=height) if height else pl.DataFrame()
    frame = pl.DataFrame({column.name: column for column in columns})
    require(frame.width == len(columns), "a column is repeated")
    return frame


def _split_categorical(dtype: Any) -> tuple[Any, ...]:
    if not hasattr(dtype, "categories"):  # Before polars 1.32.
        return (dtype.ordering,)
    pool = dtype.categories
    return pool.name(), pool.namespace(), _instance(pool.physical())


def _join_categorical(parts: list[Any]) -> Any:
    match parts:
        case ["physical" | "lexical" as ordering]:
            return pl.Categorical(ordering)
        case [str(name), str(namespace), pl.DataType() as physical]:
            return pl.Categorical(pl.Categories(name, namespace, physical))
    raise ValueError("a categorical dtype is unknown")


def _join_enum(categories: pl.Series) -> pl.Enum:
    require(categories.dtype == pl.String, "an enum's categories are not text")
    return pl.Enum(categories)


def _join_struct(fields: dict[Any, Any]) -> pl.Struct:
    require(all(type(k) is str and isinstance(v, pl.DataType) for k, v in fields.items()), "bad struct")
    return pl.Struct(fields)


CODECS = [
    *(TypeCodec(name, kind, lambda _: (), kind) for name in _SIMPLE if (kind := getattr(pl, name, None))),
    TypeCodec("Decimal", pl.Decimal, lambda t: (t.precision, t.scale), pl.Decimal, (int | None, int)),
    TypeCodec("Duration", pl.Duration, lambda t: (t.time_unit,), pl.Duration, (str,)),
    TypeCodec(
        "Datetime",
        pl.Datetime,
        lambda t: (t.time_unit, optional_zone_name(t.time_zone)),
        lambda unit, zone: pl.Datetime(unit, optional_zone_name(zone)),
        (str, str | None),
    ),
    TypeCodec("Categorical", pl.Categorical, _split_categorical, _join_categorical, rest=object),
    TypeCodec("Enum", pl.Enum, lambda t: (t.categories,), _join_enum, (pl.Series,)),
    TypeCodec("List", pl.List, lambda t: (_instance(t.inner),), pl.List, (pl.DataType,)),
    TypeCodec(
        "Array",
        pl.Array,
        lambda t: (_instance(t.inner), t.size),
        pl.Array,
        (pl.DataType, int),
        weight=lambda _, size: size,
    ),
    TypeCodec(
        "Struct",
        pl.Struct,
        lambda t: ({field.name: _instance(field.dtype) for field in t.fields},),
        _join_struct,
        (dict,),
    ),
    TypeCodec(
        "series",
        pl.Series,
        _split_series,
        _join_series,
        (str, pl.DataType, pa.Array),
        plain=same_state_as(pl.Series),
    ),
    TypeCodec(
        "frame",
        pl.DataFrame,
        lambda frame: (frame.height, *frame.get_columns()),
        _join_frame,
        (int,),
        rest=pl.Series,
        weight=lambda height: height // 8,
        place=lambda frame, at: f"column {frame.columns[at - 1]!r:.60}",
        plain=same_state_as(pl.DataFrame),
    ),
    lazy_codec("lazy", pl.LazyFrame, "polars LazyFrame", pl.DataFrame),
]
