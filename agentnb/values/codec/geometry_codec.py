"""Encode Shapely's geometries, pyproj's reference systems, and the GeoPandas tables that hold them.

GEOS reads WKB by unbounded recursion, so a few nested megabytes would crash the kernel. Only geometries
that have no members therefore travel as WKB, and a collection travels as its members.
"""

import re
from importlib import import_module
from typing import Any

import numpy as np

from agentnb.values.codec.type_codec import TypeCodec, Unsupported, require

_RING = 2  # Shapely's number for the type, which WKB takes for a line
_COLLECTIONS = {4: "multipoints", 5: "multilinestrings", 6: "multipolygons", 7: "geometrycollections"}
_FLAT_WKB = (b"\x01\x01\x00", b"\x01\x02\x00", b"\x01\x03\x00")  # how a point, a line and a polygon start
_EMPTY_WKB = 9  # bytes, which leave no room for a member
_DEEPEST = 20
_NAMES_A_FILE = re.compile(r"""(?i)(init|file|grids)\s*=\s*["']?[^\s"']*[/\\]|PARAMETERFILE""")


def _wkb(geometries: Any) -> Any:
    return import_module("shapely").to_wkb(geometries, byte_order=1)


def _is_flat(wkb: bytes) -> bool:
    return wkb.startswith(_FLAT_WKB) or len(wkb) <= _EMPTY_WKB


def _split(geometries: Any) -> list[Any]:
    """Give the geometries, then the members of their collections, and so on down."""
    shapely, levels, owners = import_module("shapely"), list[Any](), np.zeros(0, np.intp)
    while len(geometries) or not levels:
        kinds = shapely.get_type_id(geometries)
        if len(levels) == _DEEPEST or (kinds > max(_COLLECTIONS)).any():
            raise Unsupported("curved or deeply nested geometries")
        has_members = (kinds >= min(_COLLECTIONS)) & (shapely.get_num_geometries(geometries) > 0)
        blobs = [wkb or b"" for wkb in _wkb(np.where(has_members, np.asarray(None), geometries))]
        ends = np.cumsum([len(wkb) for wkb in blobs], dtype=np.intp)
        levels.append((owners, kinds, shapely.get_srid(geometries), ends, b"".join(blobs)))
        geometries, places = shapely.get_parts(geometries[has_members], return_index=True)
        owners = np.flatnonzero(has_members)[places]
    return levels


def _join(levels: list[Any]) -> Any:
    require(0 < len(levels) <= _DEEPEST, "its geometries are nested too deeply")
    shapely, members, owners = import_module("shapely"), np.zeros(0, object), np.zeros(0, np.intp)
    for own_owners, kinds, srids, ends, data in reversed(levels):
        require(kinds.ndim == 1 and kinds.shape == srids.shape == ends.shape, "its geometries lack parts")
        require((np.diff(ends, prepend=0) >= 0).all(), "its geometries overlap")
        blobs = [data[start:end] for start, end in zip([0, *ends.tolist()], ends.tolist(), strict=False)]
        require(all(map(_is_flat, blobs)), "a geometry has members in its WKB")
        geometries = shapely.from_wkb(np.array([wkb or None for wkb in blobs], object))
        for ring in np.flatnonzero(kinds == _RING):
            geometries[ring] = shapely.LinearRing(geometries[ring])
        for kind, collect in _COLLECTIONS.items():
            if (chosen := kinds[owners] == kind).any():
                getattr(shapely, collect)(members[chosen], indices=owners[chosen], out=geometries)
        members, owners = shapely.set_srid(geometries, srids) if (srids > 0).any() else geometries, own_owners
    return members


def _split_one(geometry: Any) -> list[Any]:
    """A column of objects has many, so the commonest take a shorter way."""
    shapely = import_module("shapely")
    is_plain = type(geometry) in (shapely.Point, shapely.LineString, shapely.Polygon)
    return [_wkb(geometry) if is_plain and not shapely.get_srid(geometry) else _split(np.array([geometry]))]


def _join_one(parts: bytes | list[Any]) -> Any:
    if isinstance(parts, bytes):
        require(_is_flat(parts), "a geometry has members in its WKB")
        return import_module("shapely").from_wkb(parts)
    (geometry,) = _join(parts)
    return geometry


def _unless_a_file(definition: str) -> str:
    if _NAMES_A_FILE.search(definition):
        raise Unsupported("a CRS that names a file")
    return definition


def shapely_codecs() -> list[TypeCodec]:
    kind = getattr(import_module("shapely"), "Geometry", None)  # which came with Shapely 2
    return [TypeCodec("geometry", kind, _split_one, _join_one, (bytes | list,), family=True)] if kind else []


def pyproj_codecs() -> list[TypeCodec]:
    kind = import_module("pyproj").CRS
    return [
        TypeCodec(
            "crs", kind, lambda crs: [_unless_a_file(crs.srs)], lambda s: kind(_unless_a_file(s)), (str,)
        )
    ]


def geopandas_codecs() -> list[TypeCodec]:
    from agentnb.values.codec.pandas_codec import subclass_codec

    if not shapely_codecs():
        return []
    geopandas, arrays = import_module("geopandas"), import_module("geopandas.array")
    return [
        TypeCodec("dtype", arrays.GeometryDtype, lambda _: (), arrays.GeometryDtype),
        TypeCodec(
            "array",
            arrays.GeometryArray,
            lambda array: (array.crs, _split(np.asarray(array))),
            lambda crs, levels: arrays.GeometryArray(_join(levels), _checked(crs)),
            (object, list),
        ),
        subclass_codec("series", geopandas.GeoSeries),
        subclass_codec("frame", geopandas.GeoDataFrame),
    ]


def _checked(crs: object) -> object:
    """GeoPandas would make a CRS of any text."""
    require(crs is None or type(crs) is import_module("pyproj").CRS, "a CRS has the wrong type")
    return crs
