"""A digest of all that a value takes into the sandbox, which is the same in another kernel.

Its pickle also holds what is chance: a table's layout, a set's order, a cell's filename, the id of a class.
"""

import sys
from contextlib import suppress
from types import CodeType
from typing import Any

from xxhash import xxh3_128

from agentnb.standins.proxy import unseal
from agentnb.values.codec.encoding import Inexact
from agentnb.values.codec.registry import codec_of
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.comparing.compare import is_table
from agentnb.values.comparing.content import data_digest
from agentnb.values.lazy.tables import engine_of
from agentnb.values.packing.pack import Pickler
from agentnb.values.snapshots.engines import engine_of as database_of


def stable_digest(value: object) -> str:
    """Raise as pickle does, and for a lazy table or a connection, whose rows may change at any time."""
    pickler, found = _StablePickler(sys.maxsize, None), xxh3_128()
    pickler.dump_with_subclasses(value)
    for chunks in (pickler.stream, pickler.buffers):
        for chunk in chunks:
            found.update(chunk)
        chunks.clear()  # as in `pack`
    pickler.clear_memo()
    return found.hexdigest()


class _StablePickler(Pickler):
    """What it writes is never loaded."""

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind is str:  # or it would matter which equal strings are one object
            return value.encode(errors="surrogatepass")
        if kind in (set, frozenset):
            return kind.__name__, sorted(map(stable_digest, value))
        if kind is CodeType and value.co_filename:
            return "code", value.replace(co_filename="", co_firstlineno=1)
        return None

    def reducer_override(self, value: Any) -> Any:
        if engine_of(value) or database_of(value):
            raise Unsupported("its rows lie elsewhere")
        if codec_of(type(value)) and is_table(value):
            with suppress(Inexact):  # it holds more than data
                return data_digest, (data_digest(value),)
        match reduction := super().reducer_override(value):
            case (make, (_, sealed, reference)) if make is unseal:
                return make, (sealed, reference)
            case (make, (skeleton, (*parts, _, extra), hooks), *rest) if isinstance(value, type):
                return make, (skeleton, (*parts, extra), hooks), *rest
        return reduction
