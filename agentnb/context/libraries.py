"""The well-known libraries, and the user's own modules, that code in the sandbox can import."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from agentnb.cell.syntax import tree_of
from agentnb.sandbox import distributions, session
from agentnb.sandbox.backends import images
from agentnb.sandbox.modules import files_of, module_at, places_of
from agentnb.settings import SandboxSettings
from agentnb.text.phrases import clip
from agentnb.text.words import mentioned_in
from agentnb.values.packing.pack import library_folders

# The most used come first, since a small context has room for only a few.
_WELL_KNOWN = """
    pandas polars numpy scipy scikit-learn matplotlib pyarrow duckdb statsmodels seaborn plotly altair
    openpyxl xlrd xlsxwriter pyxlsb odfpy python-calamine fastexcel fastparquet pyreadstat h5py tables netcdf4
    lxml beautifulsoup4 html5lib pyyaml pypdf pdfplumber pymupdf python-docx python-pptx chardet
    charset-normalizer python-dateutil pendulum holidays rapidfuzz unidecode regex tabulate requests httpx
    xgboost lightgbm catboost imbalanced-learn shap optuna umap-learn hdbscan prophet statsforecast sktime
    pmdarima arch linearmodels lifelines pingouin pymc arviz sympy cvxpy pulp ortools networkx numba
    torch tensorflow keras jax transformers sentence-transformers nltk spacy gensim
    pillow opencv-python opencv-python-headless scikit-image librosa
    xarray dask pyspark ibis-framework sqlalchemy pandera pydantic
    geopandas shapely pyproj rasterio geopy cartopy astropy biopython rdkit bokeh plotnine folium
"""
_NOT_FOR_USE = re.compile(r"/(tests?/|test_|conftest\.py|__main__\.py)")


def installed(settings: SandboxSettings) -> list[str]:
    """Each with its version. Nothing is known of an image of the user's."""
    if settings.image:
        return []
    found: dict[str, Path] = {}
    for folder in library_folders():
        for record in folder.glob("*-*.*-info"):  # its name has the version, and is quicker than its content
            found.setdefault(re.sub(r"[_.]", "-", record.name.partition("-")[0].lower()), record)
    is_built = _is_built(settings)
    pins = distributions.pins_for([*settings.packages, *distributions.imported()]) if is_built else ()
    built = {*images.LIBRARIES, *(pin.partition("==")[0] for group in pins for pin in group)}
    return [
        f"{name} {found[name].stem.split('-')[1]}"
        for name in _WELL_KNOWN.split()
        if name in found and (name in built if is_built else not _is_editable(found[name]))
    ]


def own_modules(names: Sequence[str], text: str, shares_values: bool, room: int) -> list[str]:
    """Say what they define, in about `room` characters. What `text` mentions gets the room first."""
    if not names:
        return []
    lines = [
        f"{module_at(at)}.{line}"
        for at, file in files_of(place for name in names for place in places_of(name)).items()
        if isinstance(file, Path) and not _NOT_FOR_USE.search(str(at))
        for line in _defined(tree_of(file.read_text("utf-8-sig", "replace")).body, shares_values)
    ]
    spoken = mentioned_in(text)
    ranked = sorted(lines, key=lambda line: -len(spoken & _words_of(line.partition("(")[0])))
    kept = {line for line, size in zip(ranked, accumulate(map(len, ranked)), strict=True) if size <= room}
    more = [f"and {len(lines) - len(kept):,} more, which `dir` and `help` show"] * (
        len(kept) < len(set(lines))
    )
    opening = f"You can import your colleague's own code: {', '.join(names)}."
    return ["\n".join([opening, *(line for line in lines if line in kept), *more])]


def _words_of(name: str) -> set[str]:
    return mentioned_in(f"{name} {name.replace('_', ' ')}")


def _defined(body: list[ast.stmt], shares_values: bool) -> Iterator[str]:
    """Public names, with their parameters and the start of their docstrings, and never a value."""
    for node in body:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name[0] != "_":
                yield name
            case ast.FunctionDef(name) | ast.ClassDef(name) if name[0] != "_" or name == "__init__":
                summary = (ast.get_docstring(node) or "").partition("\n")[0] if shares_values else ""
                yield f"{name}({_inside(node, shares_values)})" + f": {clip(summary, 200)}" * bool(summary)
                if isinstance(node, ast.ClassDef):
                    yield from (f"{name}.{line}" for line in _defined(node.body, shares_values))


def _inside(node: ast.FunctionDef | ast.ClassDef, shares_values: bool) -> str:
    """The parameters or bases. A default or an annotation can hold data, and text can be a secret."""
    parts: Sequence[ast.AST] = node.bases if isinstance(node, ast.ClassDef) else [node.args]
    for found in (found for part in parts for found in ast.walk(part)):
        if isinstance(found, ast.Constant) and (isinstance(found.value, str | bytes) or not shares_values):
            found.value = ...
    return clip(", ".join(map(ast.unparse, parts)), 300)


def _is_built(settings: SandboxSettings) -> bool:
    """Whether the sandbox has, or may have, a built image in place of the kernel's own libraries."""
    if settings.sandbox not in ("auto", "docker"):
        return False
    is_remote = not (os.environ.get("DOCKER_HOST") or "unix:").startswith("unix:")
    is_running = "built image" in session.current().status().backend
    return bool(settings.base_image) or sys.platform != "linux" or is_remote or is_running


def _is_editable(record: Path) -> bool:
    """Its code then lies outside the folders that the sandbox sees."""
    with suppress(OSError):
        return bool(re.search(rb'"editable": *true', (record / "direct_url.json").read_bytes()))
    return False
