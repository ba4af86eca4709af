"""Encode pandas' frames, series and axes. pandas is told every dtype, and never left to infer one."""

from typing import Any

import numpy as np

from agentnb.values.codec import pandas_arrays
from agentnb.values.codec.pandas_arrays import pd
from agentnb.values.codec.type_codec import TypeCodec, Unsupported, require, same_state_as

_Column = np.ndarray | pd.api.extensions.ExtensionArray
_FRAME_PARTS = ("the index", "the column axis", "attrs", None)
_MAX_STEPS = 1000
_FRAGMENTS = 50  # pandas warns about frames in many blocks, and merging them costs a copy.


def sample_frame() -> Any:
    """Return a frame that takes the usual paths through the codecs, for `encoding.warm`."""
    return pd.DataFrame({"a": ["x"], "b": [1], "c": [1.0], "d": pd.Categorical(["x"])})


def _column(holder: Any) -> Any:
    return np.asarray(holder.array) if isinstance(holder.dtype, np.dtype) else holder.array


def _series(values: Any, index: Any, name: object = None) -> Any:
    require(values.ndim == 1 and len(values) == len(index), "a column has the wrong length")
    dtype = object if values.dtype == object else None
    return pd.Series(values, index=index, dtype=dtype, name=name, copy=False)


def _finished(table: Any, attrs: dict[Any, Any], allows_duplicates: bool) -> Any:
    table.attrs = attrs
    if not allows_duplicates:
        table.flags.allows_duplicate_labels = False
    return table


def _split_series(series: Any) -> tuple[Any, ...]:
    return series.index, series.name, series.attrs, series.flags.allows_duplicate_labels, _column(series)


def _join_series(index: Any, name: object, attrs: dict[Any, Any], duplicates: bool, values: Any) -> Any:
    return _finished(_series(values, index, name), attrs, duplicates)


def _split_frame(frame: Any) -> tuple[Any, ...]:
    columns = (_column(column) for _, column in frame.items())
    return frame.index, frame.columns, frame.attrs, frame.flags.allows_duplicate_labels, *columns


def _join_frame(index: Any, labels: Any, attrs: dict[Any, Any], duplicates: bool, columns: list[Any]) -> Any:
    rows = pd.RangeIndex(len(index))
    require(all(column.ndim == 1 and len(column) == len(rows) for column in columns), "bad column length")
    data = {at: _series(each, rows) if each.dtype == object else each for at, each in enumerate(columns)}
    frame = pd.DataFrame(data, index=rows, copy=len(columns) > _FRAGMENTS)
    frame.index, frame.columns = index, labels
    return _finished(frame, attrs, duplicates)


def _frame_part(frame: Any, position: int) -> str | None:
    if position < len(_FRAME_PARTS):
        return _FRAME_PARTS[position]
    return f"column {frame.columns.tolist()[position - len(_FRAME_PARTS)]!r:.60}"


def _dense(values: Any) -> Any:
    if isinstance(values.dtype, pd.SparseDtype):  # Any look-up in the index would fill it in.
        raise Unsupported("sparse labels")
    return values


def _split_index(index: Any) -> tuple[Any, ...]:
    freq = index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    parts = _dense(_column(index)), index.name, freq
    if freq is not None:
        try:
            _join_index(*parts)
        except ValueError:
            raise Unsupported(f"labels that do not follow their frequency ({freq.freqstr})") from None
    return parts


def _calendar_steps(values: Any, name: object, freq: Any) -> int:
    """Count what it costs pandas to check a frequency such as "5B", which it walks one step at a time."""
    if freq is None or isinstance(freq, pd.offsets.Tick | pd.offsets.Day):
        return 0
    if abs(freq.n) > _MAX_STEPS:
        raise Unsupported(f"a frequency of more than {_MAX_STEPS} calendar steps")
    return int(len(values) * abs(freq.n))


def _join_index(values: Any, name: object, freq: Any) -> Any:
    require(_dense(values).ndim == 1, "an index has dimensions")
    index = pd.Index(values, dtype=values.dtype, name=name, copy=False, tupleize_cols=False)
    if freq is None:
        return index
    require(isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex), "only times have a frequency")
    return type(index)(index, freq=freq, name=name)


def _join_levels(levels: list[Any], codes: list[Any], names: list[Any]) -> Any:
    require(all(isinstance(level, pd.Index) for level in levels), "a level is not an index")
    require(all(type(c) is np.ndarray and c.ndim == 1 and c.dtype.kind == "i" for c in codes), "bad codes")
    return pd.MultiIndex(levels=levels, codes=codes, names=names, verify_integrity=True)


CODECS = [
    *pandas_arrays.CODECS,
    TypeCodec(
        "index",
        pd.Index,
        _split_index,
        _join_index,
        (_Column, object, pd.offsets.BaseOffset | None),
        family=True,
        weight=_calendar_steps,
        plain=same_state_as(pd.Index),
    ),
    TypeCodec(
        "range",
        pd.RangeIndex,
        lambda index: (range(index.start, index.stop, index.step), index.name),
        lambda labels, name: pd.RangeIndex(labels.start, labels.stop, labels.step, name=name),
        (range, object),
        weight=lambda labels, _: len(labels),
    ),
    TypeCodec(
        "levels",
        pd.MultiIndex,
        lambda index: (list(index.levels), list(index.codes), list(index.names)),
        _join_levels,
        (list, list, list),
    ),
    TypeCodec(
        "series",
        pd.Series,
        _split_series,
        _join_series,
        (pd.Index, object, dict, bool, _Column),
        place=lambda _, at: ("the index", "the name", "attrs", None, None)[at],
        plain=same_state_as(pd.Series),
    ),
    TypeCodec(
        "frame",
        pd.DataFrame,
        _split_frame,
        _join_frame,
        (pd.Index, pd.Index, dict, bool),
        rest=_Column,
        place=_frame_part,
        plain=same_state_as(pd.DataFrame),
    ),
]


def subclass_codec(tag: str, kind: Any) -> TypeCodec:
    """Make the codec of a library's own frame or series, which lists what it adds in `_metadata`."""
    base = next(
        codec for codec in CODECS if codec.kind in (pd.DataFrame, pd.Series) and issubclass(kind, codec.kind)
    )
    added = [name for name in kind._metadata if name not in vars(base.kind).get("_metadata", ())]

    def join(state: list[Any], *parts: Any) -> Any:
        table = same_state_as(kind)(base.join(*parts))
        vars(table).update(zip(added, state, strict=True))
        return table

    return TypeCodec(
        tag,
        kind,
        lambda table: ([getattr(table, name) for name in added], *base.split(table)),
        join,
        (list, *base.fields),
        base.rest,
        place=lambda table, at: base.place(table, at - 1) if at and base.place else None,
    )
