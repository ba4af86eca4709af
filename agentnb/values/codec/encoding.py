"""Results leave the sandbox exactly or not at all, and never by pickle.

The bytes are the length of a JSON description, the description, and then the raw buffers that it mentions,
in order. A node of the description is a JSON scalar or `[tag, *parts]`, where the tag names a `TypeCodec`.
What is not data can leave as a reference, alone or in Python's own containers, from which a stand-in is made.
Nothing is compressed and no buffer is read twice, so what decoding allocates is bounded by what was sent.
"""

import inspect
import json
import math
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from agentnb.gc_pause import gc_paused
from agentnb.values.codec.json_list import as_json
from agentnb.values.codec.registry import LIBRARIES, codec_of, codecs_in, plain
from agentnb.values.codec.type_codec import TypeCodec, Unsupported, require
from agentnb.values.codec.zones import known_zones
from agentnb.values.comparing.compare import same

_HEADER = struct.Struct("<Q")
_MAX_DEPTH = 100
_VERIFIED_BYTES = 4 << 20  # Beyond this, a trial decoding costs more time and memory than the attempt has.
_FREE_CELLS = 1 << 24
_JSON_INTS = range(-(1 << 64), 1 << 64)
_JSON_SCALARS = frozenset({type(None), bool, float, str})
_REFERENCE = "reference"
_CONTAINERS = frozenset(
    f"python.{tag}"
    for tag in ["list", "tuple", "set", "frozenset", "deque", "dict", "Counter", "OrderedDict", "defaultdict"]
)

Refer = Callable[[object], tuple[int, int | None, str]]
Resolve = Callable[[int, int | None, str], object]


class Inexact(Exception):
    """A value cannot come out of the sandbox exactly. The message names the part that cannot."""


class Malformed(Exception):
    """The bytes are not something that `encode` wrote."""


def encode(value: object, refer: Refer | None = None, *, whole: bool = False, verify: bool = True) -> bytes:
    """Return the bytes from which `decode` rebuilds exactly this value, or raise `Inexact`.

    With `refer`, what is not data becomes a reference instead. With `whole`, so does the value itself.
    """
    try:
        if not (whole and refer):
            return _encode(value, refer, verify)
    except Inexact:
        if not refer:
            raise
    return _Writer(refer).dump([_REFERENCE, *refer(value)])


@gc_paused()
def _encode(value: object, refer: Refer | None, verify: bool) -> bytes:
    writer = _Writer(refer)
    try:
        data = writer.dump(writer.node(value))
        faithful = not verify or len(data) > _VERIFIED_BYTES or writer.verify(value, data)
    except Unsupported as error:
        raise Inexact(str(error)) from None
    except MemoryError:
        raise
    except BaseException as error:
        if not _is_failure(error):
            raise
        raise Inexact(f"it cannot be taken apart and rebuilt ({type(error).__name__})") from error
    if not faithful:
        raise Inexact("it would not be the same once rebuilt")
    return data


@gc_paused()
def decode(data: bytes | memoryview, resolve: Resolve | None = None) -> object:
    """Rebuild a value from untrusted bytes, or raise `Malformed`. The value shares no memory with them."""
    try:
        return _Reader(memoryview(data).cast("B")).load(resolve)
    except BaseException as error:
        if not _is_failure(error):
            raise
        raise Malformed(f"the bytes are not an encoded value: {str(error)[:200]}") from error


def warm() -> None:
    """Load what the libraries already imported will need. It starts no thread, so a fork may follow."""
    known_zones()
    codecs_in("python")
    for library in LIBRARIES:
        if library in sys.modules:
            codecs_in(library)
    if "pandas" in sys.modules:
        from agentnb.values.codec.pandas_codec import sample_frame

        encode(sample_frame())


def _is_failure(error: BaseException) -> bool:
    # A panic in polars is no Exception, and importing its class would import polars.
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _weight_limit(size: int) -> int:
    """Return how many cells may have no data behind them, as in a RangeIndex or an Arrow null column."""
    return _FREE_CELLS + 8 * size


class _Writer:
    def __init__(self, refer: Refer | None) -> None:
        self.refer = refer
        self.buffers: list[memoryview] = []
        self.open: set[int] = set()
        self.weight = 0
        self.comparable = True  # with what is decoded; not if it holds a subclass or a reference
        # `cells == ["a", np.nan]` holds only by identity, so the two well-known NaNs keep theirs.
        self.nans = {id(math.nan): "python.nan"}
        if "numpy" in sys.modules:
            self.nans[id(sys.modules["numpy"].nan)] = "numpy.nan"

    def dump(self, node: object) -> bytes:
        description = json.dumps(
            node, ensure_ascii=False, check_circular=False, separators=(",", ":")
        ).encode("utf-8", "surrogatepass")
        data = b"".join([_HEADER.pack(len(description)), description, *self.buffers])
        self.buffers.clear()
        if self.weight > _weight_limit(len(data)):
            raise Unsupported("too many rows that have no data")
        return data

    def verify(self, value: object, data: bytes) -> bool:
        rebuilt = decode(data, lambda *_: object())
        return not self.comparable or same(value, rebuilt)

    def node(self, value: Any) -> Any:
        if not (refer := self.refer):
            return self.exact(value)
        buffers, weight, is_open = len(self.buffers), self.weight, set(self.open)
        try:
            return self.exact(value)
        except Unsupported:
            del self.buffers[buffers:]
            self.weight, self.open, self.comparable = weight, is_open, False
            return [_REFERENCE, *refer(value)]
        finally:
            self.refer = refer

    def exact(self, value: Any) -> Any:
        kind: type = type(value)
        if kind is float and id(value) in self.nans:
            return [self.nans[id(value)]]
        if kind in _JSON_SCALARS or (kind is int and value in _JSON_INTS):
            return value
        if kind is list and (whole := as_json(value)):
            return self.exact(whole)
        found = codec_of(kind)
        if found is None:
            bare = plain(value)
            if bare is value:
                _refuse(value)
            self.comparable = False
            return self.exact(bare)
        if id(value) in self.open:
            raise Unsupported("a container that contains itself")
        if len(self.open) >= _MAX_DEPTH:
            raise Unsupported(f"containers nested more than {_MAX_DEPTH} deep")
        self.open.add(id(value))
        node = self.compound(value, *found)
        self.open.remove(id(value))
        return node

    def compound(self, value: object, tag: str, codec: TypeCodec) -> list[Any]:
        parts = codec.split(value)
        if tag not in _CONTAINERS:
            self.refer = None  # until `node` has finished with this value
        if codec.weight:
            self.weight += codec.weight(*parts[: len(codec.fields)])
        if not codec.fields and self.all_json(parts):
            return [tag, *parts]
        node: list[Any] = [tag]
        try:
            for accepts, part in zip(codec.fields, parts, strict=False):
                if accepts is memoryview:
                    self.buffers.append(part)
                    node.append(part.nbytes)
                else:
                    node.append(self.node(part))
            for part in parts[len(codec.fields) :]:
                node.append(self.node(part))
        except Unsupported as error:
            error.inside(codec.place(value, len(node) - 1) if codec.place else None)
            raise
        return node

    def all_json(self, parts: Sequence[Any]) -> bool:
        kinds = set(map(type, parts))
        if kinds == {int}:
            return min(parts) in _JSON_INTS and max(parts) in _JSON_INTS
        return kinds <= _JSON_SCALARS and (float not in kinds or self.nans.keys().isdisjoint(map(id, parts)))


def _refuse(value: object) -> NoReturn:
    kind = type(value)
    if inspect.isroutine(value):
        raise Unsupported("functions", "a function")
    if isinstance(value, type):
        raise Unsupported("classes", "a class")
    if isinstance(value, Iterator):
        raise Unsupported("iterators", "an iterator")
    article = "an" if kind.__name__.lower().startswith(tuple("aeio")) else "a"
    raise Unsupported(f"{kind.__name__} objects", f"{article} {kind.__name__} object")


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.unread = data
        self.weight_left = _weight_limit(len(data))

    def load(self, resolve: Resolve | None) -> object:
        (size,) = _HEADER.unpack(self.take(_HEADER.size))
        text = str(self.take(size), "utf-8", "surrogatepass")
        # Any other NaN gets an object of its own, or two of them in a set would become one.
        value = self.value(json.loads(text, parse_constant=float, object_pairs_hook=_no_objects), 0, resolve)
        require(not self.unread, "bytes are left over")
        return value

    def take(self, size: object) -> memoryview:
        if type(size) is not int or not 0 <= size <= len(self.unread):
            raise ValueError("they end too early")
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken

    def value(self, node: Any, depth: int, resolve: Resolve | None) -> Any:
        if type(node) is not list:
            return node
        if node[0] == _REFERENCE:
            match node[1:]:
                case [int(handle), int() | None as hashed, str(description)] if resolve:
                    return resolve(handle, hashed, description)
            raise ValueError("it holds an object where only data can be")
        require(depth < _MAX_DEPTH, "it is nested too deeply")
        tag = node[0]
        codec = codecs_in(tag.partition(".")[0])[tag]
        resolve = resolve if tag in _CONTAINERS else None
        end = 1 + len(codec.fields)
        parts = []
        for accepts, child in zip(codec.fields, node[1:end], strict=True):
            part = self.take(child) if accepts is memoryview else self.value(child, depth + 1, resolve)
            require(isinstance(part, accepts), "a part has the wrong type")
            parts.append(part)
        if codec.weight:
            weight = codec.weight(*parts)
            self.weight_left -= weight
            require(weight >= 0 and self.weight_left >= 0, "it claims far more cells than it has data for")
        rest = node[end:]
        if codec.rest is None:
            require(not rest, "there are too many parts")
            return codec.join(*parts)
        if list in set(map(type, rest)):
            rest = [self.value(child, depth + 1, resolve) for child in rest]
        if codec.rest is not object:
            require(all(isinstance(part, codec.rest) for part in rest), "a part has the wrong type")
        return codec.join(*parts, rest)


def _no_objects(pairs: object) -> NoReturn:
    raise ValueError("a node is neither a scalar nor a list")
