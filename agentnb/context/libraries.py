"""The well-known libraries that code in the sandbox can import."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from agentnb.sandbox import session
from agentnb.sandbox.backends import images
from agentnb.settings import SandboxSettings
from agentnb.values.pack import library_folders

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


def installed(settings: SandboxSettings) -> list[str]:
    """Each with its version. Nothing is known of an image of the user's."""
    if settings.image:
        return []
    found: dict[str, Path] = {}
    for folder in library_folders():
        for record in folder.glob("*-*.*-info"):  # its name has the version, and is quicker than its content
            found.setdefault(re.sub(r"[_.]", "-", record.name.partition("-")[0].lower()), record)
    is_built = _is_built(settings)
    return [
        f"{name} {found[name].stem.split('-')[1]}"
        for name in _WELL_KNOWN.split()
        if name in found and (name in images.LIBRARIES if is_built else not _is_editable(found[name]))
    ]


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
