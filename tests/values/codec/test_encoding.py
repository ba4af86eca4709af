import collections
import contextlib
import copy
import datetime as dt
import enum
import json
import math
import pathlib
import pickle
import random
import subprocess
import sys
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st

from agentnb.values.codec.encoding import Inexact, Malformed, decode, encode
from agentnb.values.comparing.compare import same
from tests.cases.frames import VALUES

OSLO = zoneinfo.ZoneInfo("Europe/Oslo")
DAYS = pd.to_datetime(["2020-01-01", None, "2020-10-25 00:30", "1900-06-01"], format="ISO8601")

PYTHON = [
    *(None, True, 0, -(2**64), 2**64, 1.5, math.nan, -0.0, -math.inf, complex(-0.0, math.nan)),
    *("", "é\0💥", "\ud83d\ude00", b"", b"\0\xff", bytearray(b"a"), Decimal("1.10"), Decimal("-sNaN1")),
    *(Fraction(-1, 3), range(1, 10**20, 3), uuid.UUID(int=7), dt.date.min, dt.timedelta(-1, 2, 3)),
    *(pathlib.Path("a b/é"), pathlib.PureWindowsPath("C:/a"), dt.time(1, 2, 3, 4, dt.UTC)),
    dt.datetime(2020, 10, 25, 2, 30, tzinfo=OSLO, fold=1),
    dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "west")),
    dt.datetime(2020, 1, 1, tzinfo=tz.tzoffset(None, 3600)),
    *([], [1, 1.0, True, "1", [()]], (2**70, 1), {1, 2}, frozenset({(1, 2)}), {(1, 2): {None: []}}),
    collections.OrderedDict(b=1, a=2),
    collections.Counter([float("nan"), float("nan"), "a", "a"]),
    collections.defaultdict(list, a=[1]),
    collections.deque([1], maxlen=3),
]
NUMPY = [
    *(np.float32(0.1), np.float64(-0.0), np.int64(-1), np.longlong(1), np.uint8(2), np.True_, np.str_("a")),
    *(np.bytes_(b"a"), np.datetime64("2020-01"), np.timedelta64(3, "25s"), np.complex64(1j), np.dtype("f2")),
    *(np.array(1.5), np.zeros((0, 3)), np.arange(12).reshape(3, 4).T[::2], np.arange(3, dtype=">i2")),
    *(np.array(["é", "abc"]), np.array([b"a\0b"]), np.array(["NaT", "2020"], "M8[D]"), np.ones(2, "g")),
    np.array([[1, "a"], [None, {2}]], object),
    np.array([(1, "x", [1.0, np.nan])], [("a", "i1"), ("b", "O"), ("c", "f4", (2,))]),
    np.zeros(2, np.dtype([("a", "u1"), ("b", [("c", "i8")])], align=True)),
    np.ones(1, [("a", "i4")])[0],
    np.rec.fromarrays([[1], ["x"]], names="a,b"),
]
if np.__version__ >= "2":
    NUMPY.append(np.array(["a", None], np.dtypes.StringDType(na_object=None)))
COLUMNS = [
    *(pd.Series([0, 1, 1, 100], dtype=t) for t in ("i1", "u8", "i8", "f4", "c16", "bool", "object")),
    *(pd.Series([0, None, 1, 1], dtype=t) for t in ("f8", "Int8", "UInt64", "Float32", "boolean")),
    *(pd.Series([0, None, 1, 1], dtype=f"{t}[pyarrow]") for t in ("int16", "double", "timestamp[ms]")),
    *(pd.Series(["é", None, "", "b"], dtype=t) for t in (str, object, "string[python]", "string[pyarrow]")),
    *(pd.Series(DAYS.as_unit(unit)) for unit in ("s", "ns")),
    *(pd.Series(DAYS.tz_localize("UTC").tz_convert(z)) for z in ("UTC", "Europe/Oslo", OSLO, "+05:30")),
    *(pd.Series(DAYS.to_period(freq)) for freq in ("M", "Q-NOV", "W", "2h")),
    pd.Series(DAYS - DAYS[0]),
    pd.Series(list(DAYS), dtype=object),
    pd.Series(["a", np.nan, pd.NA, None], dtype=object),
    pd.Series([Decimal("1.10"), dt.date(2020, 1, 1), (1, "a"), 10**30]),
    pd.Series(pd.Categorical(["b", None, "a", "b"], ["z", "b", "a"], ordered=True)),
    pd.Series(pd.cut([1, 5, 9, np.nan], 3)),
    pd.Series(pd.interval_range(0, 4, closed="left")),
    pd.Series(pd.interval_range(pd.Timestamp("2020", tz="UTC"), periods=4)),
]
UNLABELLABLE = [
    pd.Series([[1], {"a": np.nan}, np.arange(2), None]),
    pd.Series([[1], None, [], [2, None]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
    pd.Series(pd.arrays.SparseArray([0, 0, 3, 0])),
    pd.Series(pd.arrays.SparseArray(np.array(["a", "b", "", ""], object), fill_value="")),
    pd.Series(pd.arrays.SparseArray([np.nan, 1, 2, np.nan], kind="block")),
]
PANDAS = [
    *(pd.NA, pd.NaT, pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.Timestamp("2020", tz="Asia/Tokyo")),
    pd.Timestamp("2020-10-25 01:30Z").tz_convert("Europe/Oslo"),
    *(pd.Timedelta(1, "ns"), pd.Period("2020Q1"), pd.Interval(0, 1.5, "both"), pd.Categorical([1, None])),
    *(pd.DataFrame(), pd.DataFrame(index=["a"]), pd.Series(), pd.RangeIndex(9, 0, -2, name="r")),
    *(pd.date_range("2020-03-27", periods=4, freq=f, tz="Europe/Oslo") for f in ("B", "MS", "7h", "D")),
    pd.date_range("2020", periods=3, freq=pd.DateOffset(months=2)),
    pd.timedelta_range(0, periods=2, freq="min"),
    pd.MultiIndex.from_product([["a", "b"], [1, None]], names=["x", None])[:2],
    pd.DataFrame(dict(enumerate(COLUMNS + UNLABELLABLE))).dtypes,
    pd.Series([1]).set_flags(allows_duplicate_labels=False),
]
ARROW = [
    *(pa.array([1, None, 0], t) for t in (pa.uint8(), pa.date32(), pa.time64("us"), pa.decimal128(5, 2))),
    *(pa.array(["é", None, "b" * 20], t) for t in (pa.string(), pa.large_binary())),
    pa.array([1.0, math.nan, None]),
    pa.array([True, None, False]),
    pa.nulls(3),
    pa.array([b"ab", None, b"cd"], pa.binary(2)),
    pa.array([0, None, 1], pa.timestamp("ns", "Europe/Oslo")),
    pa.array([[1], None, [2, 3]]),
    pa.array([[1, 2], None, [2, 3]], pa.list_(pa.int8(), 2)),
    pa.array([{"a": 1, "b": [math.nan]}, None, {"a": None, "b": []}]),
    pa.array([[("k", 1)], None, [("j", None)]], pa.map_(pa.string(), pa.int8())),
    pa.DictionaryArray.from_arrays(pa.array([1, None, 0], pa.int8()), ["a", "b", "c"], ordered=True),
]
if int(pa.__version__.split(".")[0]) >= 18:
    ARROW.append(pa.array(["a" * 20, None, ""], pa.string_view()))
ARROW_TABLES = [
    pa.table(ARROW, names=["same"] * len(ARROW), metadata={"by": "me"}).slice(1),
    pa.record_batch([[1]], pa.schema([pa.field("a", pa.int64(), nullable=False, metadata={"k": "v"})])),
    pa.Table.from_pandas(pd.DataFrame({"a": [1]}, index=["x"])),
    pa.table({"a": [1, 2]}).select([]),
    pa.chunked_array([[1], [], [2, None]]),
    pa.chunked_array([], pa.string()),
]
POLARS = [
    *(pl.Series("n", [1, None, 0], t) for t in (pl.UInt8, pl.Int128, pl.Float32, pl.Date, pl.Duration("ms"))),
    *(pl.Series("s", ["b", None, "a"], t) for t in (pl.String, pl.Categorical, pl.Enum(["z", "b", "a"]))),
    pl.Series([None, None, None]),
    pl.Series([b"a", None, b""]),
    pl.Series([math.nan, None, -0.0]),
    pl.Series([Decimal("1.10"), None, Decimal(2)], dtype=pl.Decimal(9, 2)),
    pl.Series([dt.time(1), None, dt.time(2)]),
    pl.Series([0, None, 1], dtype=pl.Datetime("ns", "Europe/Oslo")),
    pl.Series([["a"], None, []], dtype=pl.List(pl.Enum(["a"]))),
    pl.Series([[[1, 2]], None, [[3, 4]]], dtype=pl.Array(pl.Int8, (1, 2))),
    pl.Series([{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}]),
]
POLARS_FRAMES = [pl.DataFrame(), pl.DataFrame({f"^{at}$": s for at, s in enumerate(POLARS)})[1:]]
EVERYTHING = [
    *VALUES.values(),
    *(PYTHON + NUMPY + COLUMNS + UNLABELLABLE + PANDAS + ARROW + ARROW_TABLES + POLARS + POLARS_FRAMES),
]


def assert_arrives(value):
    """Judged by each library's own means as well, since `encode` itself relies on `same`."""
    arrived = decode(encode(value))
    assert type(arrived) is type(value)
    assert same(arrived, value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(arrived, value, True, True, True, check_exact=True)
        assert arrived.attrs == value.attrs
    elif isinstance(value, pl.DataFrame):
        polars.testing.assert_frame_equal(arrived, value, check_exact=True)
    elif isinstance(value, pa.Table | pa.Array | pa.ChunkedArray):
        assert repr(arrived.to_pylist()) == repr(value.to_pylist())
    else:
        assert repr(arrived) == repr(value)


def defined_by_code(base, **methods):
    return type("Liar", (base,), {"__module__": "__main__", "__eq__": lambda *_: True, **methods})


def parse(data):
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end].decode("utf-8", "surrogatepass")), data[end:]


def forge(node, buffers=b""):
    description = json.dumps(node).encode()
    return len(description).to_bytes(8, "little") + description + buffers


def edited(value, old, new):
    node, buffers = parse(encode(value))
    assert old in json.dumps(node)
    return forge(json.loads(json.dumps(node).replace(old, new)), buffers)


def run(script):
    root = pathlib.Path(__file__).parents[3]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("value", EVERYTHING, ids=lambda value: type(value).__name__)
def test_a_value_arrives_equal_and_of_the_same_type(value):
    assert_arrives(value)


def test_a_check_that_relies_on_the_identity_of_nan_still_holds():
    assert decode(encode([np.nan, math.nan])) == [np.nan, math.nan]
    assert decode(encode(pd.Series(["a", np.nan], dtype=object))).tolist() == ["a", np.nan]


def test_an_integer_of_any_size_arrives():
    assert decode(encode([-(7**20000)])) == [-(7**20000)]


@st.composite
def axes(draw, length):
    picks = st.lists(st.integers(0, 3), min_size=length, max_size=length)
    names = st.sampled_from([None, "name", 0, ("a", 1)])

    def level():
        column = draw(st.sampled_from(COLUMNS)).take(draw(picks))
        return pd.Index(column, dtype=column.dtype, tupleize_cols=False).rename(draw(names))

    match draw(st.sampled_from(["range", "dates", "flat", "flat", "levels"])):
        case "range":
            return pd.RangeIndex(3, 3 + 2 * length, 2, name=draw(names))
        case "dates":
            return pd.date_range("2020-03-28", periods=length, freq=draw(st.sampled_from(["D", "B", "QE"])))
        case "flat":
            return level()
    return pd.MultiIndex.from_arrays([level(), level()])


@st.composite
def frames(draw):
    rows = draw(st.lists(st.integers(0, 3), max_size=5))
    columns = draw(st.lists(st.sampled_from(COLUMNS + UNLABELLABLE), max_size=4))
    frame = pd.DataFrame(dict(enumerate(columns)), index=range(4)).take(rows)
    frame.index, frame.columns = draw(axes(len(rows))), draw(axes(len(columns)))
    frame.attrs = draw(st.sampled_from([{}, {"unit": ("m", 2)}]))
    return frame


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(frames())
def test_any_mix_of_dtypes_and_axes_arrives(frame):
    assert_arrives(frame)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.decimals() | st.datetimes(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(), inner),
        max_leaves=10,
    )
)
def test_any_nesting_of_scalars_arrives(value):
    assert_arrives(value)


def test_a_table_too_large_for_a_trial_decoding_arrives():
    frame = pd.DataFrame(dict(enumerate(COLUMNS))).take(np.arange(20_000) % 4)
    assert len(encode(frame)) > 4 << 20
    assert same(decode(encode(frame)), frame)


@pytest.mark.parametrize("cells", [["a", None, math.nan, "a\0", "\ud800"], ["a", 0.0, -0.0], [1, 1.0, True]])
def test_long_repetitive_object_arrays_keep_every_cell(cells):
    array = np.array(cells * 2000, object)
    assert repr(decode(encode(array)).tolist()) == repr(array.tolist())


def test_a_slice_does_not_bring_its_parents_bytes():
    assert len(encode(pa.array([["x" * 100]] * 1000).slice(5, 1))) < 1000


def test_decoded_values_are_writable_and_let_go_of_the_bytes():
    frame = pd.DataFrame(dict(enumerate(COLUMNS)))
    value = [np.arange(3), frame, ARROW, POLARS]
    data = bytearray(encode(value))
    arrived = decode(memoryview(data))
    data[:] = bytes(len(data))
    data.clear()  # Raises while any view of it lives.
    assert same(arrived, value)
    arrived[0][0] = 9
    for at in range(frame.shape[1]):
        arrived[1].iat[0, at] = frame.iat[2, at]
    assert arrived[0][0] == 9
    assert arrived[1].iloc[0].equals(frame.iloc[2])


class Point:
    pass


class Located(pd.DataFrame):
    pass


def cycle():
    loop = []
    loop.append(loop)
    return loop


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (len, "it is a function"),
        (Point, "it is a class"),
        (iter([]), "it is an iterator"),
        ([len], "it holds functions"),
        ({"a": 1, "fit": Point()}, "entry 'fit' is a Point object"),
        (pd.DataFrame({"a": [1], "geom": [Point()]}), "column 'geom' holds Point objects"),
        ({"t": pd.Series([1], [Point()])}, "the index of entry 't' holds Point objects"),
        (pl.DataFrame({"o": [Point()]}), "column 'o' holds values of the polars dtype Object"),
        (cycle(), "it holds a container that contains itself"),
        (nested(200), "it holds containers nested more than 100 deep"),
        (Located(), "it is a Located object"),
        (np.ma.array([1]), "it is a MaskedArray object"),
        (collections.defaultdict(Point), "it is a defaultdict with a factory of its own"),
        (collections.namedtuple("Pair", "a", module="__main__")(1), "it is a Pair object"),
        (enum.IntEnum("Size", "S", module="__main__").S, "it is a Size object"),
        (defined_by_code(np.ma.MaskedArray)([1]), "it is a Liar object"),
        (np.zeros(1, np.dtype("i1", metadata={"a": 1})), "it holds a dtype with metadata"),
        (pd.RangeIndex(10**12), "it holds too many rows that have no data"),
        (
            pd.bdate_range("2020", periods=2, freq="C", holidays=["2020-01-02"]),
            "it holds a custom frequency (CustomBusinessDay)",
        ),
        (
            pa.array(pd.period_range("2020", periods=1, freq="M")),
            "it holds values of the Arrow type pandas.period",
        ),
    ],
    ids=lambda part: part if type(part) is str else "",
)
def test_what_cannot_come_out_exactly_is_named(value, message):
    with pytest.raises(Inexact) as refusal:
        encode(value)
    assert str(refusal.value) == message


@pytest.mark.parametrize(
    "value",
    [
        *(1, 1.5, "a", b"a", Decimal(1), [1], (1,), {1}, {"a": 1}, collections.OrderedDict(a=1)),
        *(pd.DataFrame({"a": [1]}), pd.Series([1]), pl.DataFrame({"a": [1]}), pl.Series([1]), np.arange(2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_lying_subclass_arrives_as_the_plain_value_it_holds(value):
    kind = defined_by_code(type(value))
    liar = value.view(kind) if isinstance(value, np.ndarray) else kind(value)
    for name in ("__len__", "__int__", "__float__", "__str__", "__iter__", "items", "equals", "get_columns"):
        setattr(kind, name, lambda *_: 16)
    kind.shape = kind.index = (16,)
    assert same(decode(encode({"nested": liar})), {"nested": value})


HOSTILE = {
    "empty": b"",
    "pickle": pickle.dumps([1]),
    "trailing bytes": encode(1) + b"x",
    "json object": forge({"a": 1}),
    "unknown library": forge(["os.system", "true"]),
    "deep": (200_000).to_bytes(8, "little") + b"[" * 100_000 + b"]" * 100_000,
    "pointers": edited(np.arange(1), "<i8", "|O"),
    "dtype expression": edited(np.arange(1), "<i8", "(1,)i8,"),
    "not unicode": encode(np.array(["a"]))[:-4] + b"\xff" * 4,
    "not utf-8": encode(pa.array(["a"]))[:-1] + b"\xff",
    "code out of range": encode(pd.Categorical(["a"]))[:-1] + b"\x05",
    "zone as a path": edited(OSLO, "Europe/Oslo", "../../etc/passwd"),
    "arrow zone as a path": edited(pa.timestamp("s", "UTC"), "UTC", "dateutil//etc/passwd"),
    "extension": encode(pa.field("a", pa.int8(), metadata={"ARROW:extensioN:name": "x"})).replace(b"N", b"n"),
    "endless range": edited(pd.DataFrame(index=range(77)), "77", str(10**12)),
    "endless frequency": edited(pd.bdate_range("2020", periods=2), '"B"', '"1000000B"'),
    "endless nulls": edited(pa.nulls(77), "77", str(10**12)),
    "endless emptiness": edited(np.zeros((77, 0)), "77", str(10**12)),
    "wide padding": edited(
        np.zeros(1, {"names": ["a"], "formats": ["i1"], "itemsize": 77}), "77", "2000000000"
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_forged_bytes_are_malformed(name):
    with pytest.raises(Malformed):
        decode(HOSTILE[name])


def branches(node):
    if isinstance(node, list):
        yield node
        for child in node:
            yield from branches(child)


def damaged(count, seed):
    """Payloads with a byte changed, or with a part swapped for another that is valid elsewhere."""
    rng = random.Random(seed)
    payloads = [encode(value) for value in EVERYTHING]
    grafts = [branch for data in payloads for branch in branches(parse(data)[0])]
    for _ in range(count):
        data = rng.choice(payloads)
        node, buffers = parse(data)
        if rng.random() < 0.3 or not isinstance(node, list):
            at = len(data) - 1 - rng.randrange(len(buffers) or len(data))
            yield data[:at] + rng.randbytes(1) + data[at + 1 :]
            continue
        branch = rng.choice(list(branches(node)))
        scalar = rng.choice([None, True, -1, 0, 1, 2, 2**31 - 1, 2**62, 10**30, 0.5, "", "x"])
        cousin = rng.choice([graft for graft in grafts if graft[0] == branch[0]])
        at = rng.randrange(len(branch))
        branch[at] = copy.deepcopy(rng.choice([scalar, rng.choice(grafts), cousin[at % len(cousin)]]))
        yield forge(node, buffers)


@pytest.mark.filterwarnings("ignore")
def test_damaged_bytes_give_a_sound_value_or_are_malformed():
    refused = 0
    for data in damaged(3000, seed=0):
        try:
            value = decode(data)
        except Malformed:
            refused += 1
            continue
        with contextlib.suppress(Inexact):
            assert same(decode(encode(value)), value)
    assert 1000 < refused < 3000


def test_every_truncation_is_malformed():
    data = encode(VALUES["binned"])
    for size in range(len(data)):
        with pytest.raises(Malformed):
            decode(data[:size])


def test_a_library_is_imported_only_by_its_own_values():
    script = """
import sys
from agentnb.values.codec.encoding import decode, encode, warm
from agentnb.values.comparing.compare import is_data, is_table
def loaded(): return "+".join(m for m in ("numpy", "polars", "pandas") if m in sys.modules) or "none"
warm(); decode(encode({"a": [1.5]})); is_table(len); is_data(len); print(loaded())
import numpy as np
warm(); decode(encode(np.arange(3))); print(loaded())
import polars as pl
warm(); decode(encode(pl.DataFrame({"a": ["x"], "b": [[1]]}))); print(loaded())
"""
    assert run(script) == ["none", "numpy", "numpy+polars"]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_warming_starts_no_thread_and_leaves_nothing_to_import():
    script = """
import os, sys, pandas as pd, polars as pl, pyarrow
from agentnb.values.codec.encoding import encode, warm
threads = len(os.listdir("/proc/self/task"))
warm()
print(len(os.listdir("/proc/self/task")) - threads)
frame = pd.DataFrame({"a": ["x"], "b": pd.date_range("2020", periods=1, tz="UTC")})
modules = set(sys.modules)
encode(frame)
print(len(os.listdir("/proc/self/task")) - threads, *set(sys.modules) - modules)
"""
    assert run(script) == ["0", "0"]


def test_a_reference_is_read_only_where_one_was_asked_for_and_never_inside_a_table():
    thing = object()
    data = encode({"a": [1, thing], "b": pd.Series([thing])}, lambda value: (7, None, type(value).__name__))
    assert decode(data, lambda *reference: reference) == {
        "a": [1, (7, None, "object")],
        "b": (7, None, "Series"),
    }
    with pytest.raises(Malformed, match="only data"):
        decode(data)
    inside = encode(pd.Series(["x" * 22], dtype=object)).replace(
        b'"' + b"x" * 22 + b'"', b'["reference",7,null,"x"]'
    )
    with pytest.raises(Malformed, match="only data"):
        decode(inside, lambda *reference: reference)


@pytest.mark.parametrize("layout", ["csr_matrix", "csc_array", "coo_matrix"])
def test_a_sparse_matrix_is_data_and_its_indices_are_checked(layout):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = getattr(sparse, layout)(np.array([[0, 1.5], [2, 0], [0, 0]]))
    rebuilt = decode(encode(matrix))
    assert (type(rebuilt), rebuilt.toarray().tolist()) == (type(matrix), matrix.toarray().tolist())
    (matrix.row if layout.startswith("coo") else matrix.indices)[0] = 99
    with pytest.raises(Malformed):
        decode(encode(matrix, verify=False))


RECORD = {"id": 2**70, "text": "é\ud83d", "parts": [-0.0, np.nan, math.inf, True, None, {}]}
UNLIKE_JSON = [
    (1,),
    {1: "a"},
    collections.OrderedDict(a=1),
    math.nan,
    np.float64(1),
    [[dt.date.min]],
    10**5000,
]


@pytest.mark.parametrize("odd", [RECORD, *UNLIKE_JSON], ids=lambda odd: type(odd).__name__)
def test_many_records_come_back_exactly_with_or_without_an_odd_one(odd):
    records = [*(dict(RECORD) for _ in range(1000)), {"odd": odd}]
    data = encode(records, verify=False)
    back = decode(data)
    assert same(back, records)
    assert type(back[-1]["odd"]) is type(odd)
    assert (back[0]["parts"][1] is np.nan, str(back[0]["parts"][0])) == (True, "-0.0")
    assert (b"python.json" in data) == (odd is RECORD)


def test_a_long_list_that_holds_itself_is_refused():
    items = [[] for _ in range(1000)]
    items[0].append(items)
    with pytest.raises(Inexact, match="contains itself"):
        encode(items)
