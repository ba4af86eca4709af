"""Find the files that hold a part of a granted file's data, as a shapefile's .dbf does."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

_PICTURES = ("tif", "tiff", "jpg", "jpeg", "jp2", "png", "gif", "bmp")
_GRIDS = ("img", "bil", "bip", "bsq", "flt", "asc", "dat", "raw")
# By a file's suffix, the endings that its format gives to its other parts. No such part is data of its own.
_PARTS = {
    "shp": ("shx", "dbf", "prj", "cpg", "qpj", "qix", "sbn", "sbx"),
    "dbf": ("cpg", "dbt", "fpt"),
    "mif": ("mid",),
    "gml": ("xsd", "gfs"),
    "hdr": ("img", "bil", "bip", "bsq", "flt"),
    **{
        kind: (
            *(f"{kind[0]}{kind[-1]}w", f"{kind}w", "wld", "prj"),  # where it lies on the map
            *(f"{kind}.{more}" for more in ("aux.xml", "ovr", "msk")),
            *(("hdr", f"{kind}.hdr") if kind in _GRIDS else ()),
        )
        for kind in (*_PICTURES, *_GRIDS)
    },
}
_WRITTEN = {"shp": ("shx", "dbf", "prj", "cpg"), "mif": ("mid",)}
_WHOLE = {
    *("csv", "tsv", "txt", "json", "jsonl", "geojson", "xml", "html", "md", "pdf", "py", "yaml", "yml"),
    *("toml", "xlsx", "xlsm", "xls", "xlsb", "ods", "parquet", "feather", "db", "sqlite", "duckdb"),
    *("zip", "png", "jpg"),
}


def sidecars(paths: Sequence[str]) -> Iterator[str]:
    """Without these, a reader fails or quietly gives less. So a grant of the file is one of them too."""
    for path, other, ending in _beside([path for path in paths if _suffix(path) in _PARTS]):
        if ending in _PARTS[_suffix(path)]:
            yield other


def written_with(path: str) -> list[str]:
    """The other files that a writer of this one makes, and without which it cannot be read."""
    stem = posixpath.splitext(path)[0]
    return [f"{stem}.{ending}" for ending in _WRITTEN.get(_suffix(path), ())]


def namesakes(paths: Sequence[str]) -> Iterator[str]:
    """Other files of the same name, which a reader may need. It is a guess, so none is granted."""
    seen = set(paths)
    for _, other, ending in _beside([path for path in paths if _suffix(path) not in _WHOLE]):
        if other not in seen and ending not in ("py", "ipynb", "env"):
            seen.add(other)
            yield other


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def _beside(paths: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each path, a file beside it whose name differs only after the stem, and that file's ending."""
    folders: dict[str, dict[str, list[str]]] = {}
    for path in paths:
        folder, name = posixpath.split(path)
        if folder not in folders:
            folders[folder] = {}
            with suppress(OSError):  # a folder that can be entered but not listed
                for each in sorted(os.listdir(folder or ".")):
                    for dot in re.finditer(r"\.", each):
                        folders[folder].setdefault(each[: dot.end()], []).append(each)
        stem = f"{posixpath.splitext(name)[0]}."
        for each in folders[folder].get(stem, ()):
            if each != name and os.path.isfile(other := posixpath.join(folder, each)):
                yield path, other, each[len(stem) :].lower()
