"""Look up the codec of a type. A type that has none cannot leave the sandbox."""

import enum
import functools
from collections.abc import Callable
from inspect import isfunction
from typing import Any

from agentnb.values.codec.type_codec import TypeCodec, covering

LIBRARIES = (
    "numpy",
    "pyarrow",
    "pandas",
    "polars",
    "duckdb",
    "pyspark",
    "ibis",
    "pytz",
    "dateutil",
    "pendulum",
    "scipy",
    "sqlalchemy",
    "shapely",
    "pyproj",
    "geopandas",
)


@functools.cache
def codecs_in(library: str) -> dict[str, TypeCodec]:
    """Map a library's tags to codecs. The imports are spelled out so that no name in data can cause one."""
    match library:
        case "numpy":
            from agentnb.values.codec.numpy_codec import CODECS
        case "pyarrow":
            from agentnb.values.codec.arrow_codec import CODECS
        case "pandas":
            from agentnb.values.codec.pandas_codec import CODECS
        case "polars":
            from agentnb.values.codec.polars_codec import CODECS
        case "duckdb":
            from agentnb.values.codec.lazy_codec import duckdb_codecs

            CODECS = duckdb_codecs()
        case "pyspark":
            from agentnb.values.codec.lazy_codec import spark_codecs

            CODECS = spark_codecs()
        case "ibis":
            from agentnb.values.codec.lazy_codec import ibis_codecs

            CODECS = ibis_codecs()
        case "pytz":
            from agentnb.values.codec.zones import pytz_codecs

            CODECS = pytz_codecs()
        case "dateutil":
            from agentnb.values.codec.zones import dateutil_codecs

            CODECS = dateutil_codecs()
        case "pendulum":
            from agentnb.values.codec.pendulum_codec import CODECS
        case "scipy":
            from agentnb.values.codec.scipy_codec import CODECS
        case "sqlalchemy":
            from agentnb.values.codec.sqlalchemy_codec import CODECS
        case "shapely":
            from agentnb.values.codec.geometry_codec import shapely_codecs

            CODECS = shapely_codecs()
        case "pyproj":
            from agentnb.values.codec.geometry_codec import pyproj_codecs

            CODECS = pyproj_codecs()
        case "geopandas":
            from agentnb.values.codec.geometry_codec import geopandas_codecs

            CODECS = geopandas_codecs()
        case "python":
            from agentnb.values.codec.python_codec import CODECS
        case _:
            raise ValueError("it names an unknown library")
    return {f"{library}.{codec.tag}": codec for codec in CODECS}


def library_of(kind: type) -> str:
    root = str(kind.__module__).partition(".")[0].replace("_duckdb", "duckdb")
    return root if root in LIBRARIES else "python"


def _codec_of(kind: type) -> tuple[str, TypeCodec] | None:
    """Return the tag and codec for exactly this type, if it has them."""
    library = library_of(kind)
    codec = covering(list(codecs_in(library).values()), kind)
    return (f"{library}.{codec.tag}", codec) if codec else None


codec_of: Callable[[type], tuple[str, TypeCodec] | None] = functools.lru_cache(maxsize=512)(_codec_of)


def base_codec(kind: type) -> TypeCodec | None:
    """For a class that the code defined on top of one data type, return that type's codec."""
    if codec_of(kind) or not _is_generated(kind) or issubclass(kind, enum.Enum):
        return None
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return None
    bases = tuple(base for base in kind.__mro__ if not _is_generated(base))
    found = codec_of(bases[0])
    return found[1] if found and found[1].plain and bases == found[1].kind.__mro__ else None


def _is_generated(kind: type) -> bool:
    """Say whether generated code defined it. A class can name any module, so its methods are asked too."""
    homes = (member.__globals__.get("__name__") for member in vars(kind).values() if isfunction(member))
    return kind.__module__ == "__main__" or "__main__" in homes


def plain(value: object) -> Any:
    """Strip the overrides of a subclass that the code defined. Any other value is returned as it is."""
    codec = base_codec(type(value))
    return codec.plain(value) if codec and codec.plain else value
