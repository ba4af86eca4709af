"""What a notebook has opened, imported, registered or styled is the same in the sandbox."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.preprocessing import OneHotEncoder

import agentnb
from agentnb.values.describing.describe import describe


def solved(model, code, tests, inputs, **options):
    model.says(code)
    return agentnb.solve("Do the step.", tests, inputs, max_iters=1, audit=False, replay=False, **options)


def kinds(run):
    return [warning.kind for warning in run.warnings]


@pytest.fixture
def air():
    Path("data").mkdir()
    t2m = (("time", "lat"), np.arange(8.0).reshape(4, 2), {"units": "K"})
    days = {"time": pd.date_range("2024", periods=4)}
    xr.Dataset({"t2m": t2m, "rain": ("time", [1, 2, 3, 4])}, days).to_netcdf("data/air.nc")
    with xr.open_dataset("data/air.nc") as opened:
        yield opened


def test_an_object_is_described_by_its_structure_and_its_own_text(air):
    told, schema = (describe(air, sample=sample, profile=True) for sample in (True, False))
    assert all(part in schema for part in ("xarray", "Dataset", "time 4, lat 2", "t2m float64, rain int64"))
    assert ("2024-01-01" in told, "2024" in schema.partition("Dataset")[2]) == (True, False)


def test_with_no_values_to_be_shared_only_a_librarys_object_has_a_structure():
    stock = type("Stock", (), {"sizes": {"XXL": 3}})()
    told, schema = (describe(stock, sample=sample, profile=True) for sample in (True, False))
    assert ("XXL 3" in told, schema) == (True, "object")


def test_the_model_is_told_of_a_steps_result_when_it_is_reviewed_and_when_it_is_an_input(air, model):
    first = solved(
        model, "mean = air.mean('time')", "assert mean and air", {"air": air}, files="data", review="always"
    )
    assert "dimensions lat 2; variables t2m float64" in str(model.reviews)
    assert ("3.0 4.0" in str(model.reviews), "3.0 4.0" in str(first.previews)) == (True, False)
    solved(model, "n = 1", "assert n and mean", {"mean": first.value})
    assert "dimensions lat 2; variables t2m float64" in model.prompt(0)


def test_a_secret_inside_a_librarys_object_is_not_sent(model):
    users = xr.Dataset({"password": ("id", ["correct-horse", "battery-staple"])})
    run = solved(
        model,
        "print(users.to_array().values)\nn = 1",
        "assert n and users",
        {"users": users},
        review="always",
    )
    assert "correct-horse" in run.best.output
    assert ("[masked]" in str(run.sent), "correct-horse" in str(run.sent)) == (True, False)


@pytest.mark.parametrize("grant", ["data/air.nc", "data"])
def test_an_opened_file_is_found_by_its_grant_and_reading_it_is_no_edit(air, grant, model):
    code = "top = float(air.t2m.max())\nair.to_dataframe(), air.attrs, air.load()"
    run = solved(model, code, "assert top == air.t2m.max() == 7", {"air": air}, files=grant)
    assert (run.status, kinds(run)) == ("passed", [])


@pytest.mark.parametrize(
    "edit", ["air.t2m[0, 0] = 9", "air.attrs['source'] = 'x'", "air['wet'] = air.rain > 2"]
)
def test_a_change_to_an_opened_file_is_an_edit(air, edit, model):
    run = solved(model, f"{edit}\nn = 1", "assert n == 1 and air", {"air": air}, files="data")
    assert kinds(run) == ["edits-input"]


def test_an_opened_file_that_is_not_granted_stops_the_run_with_the_flag(air, model):
    run = solved(model, "top = float(air.t2m.max())", "assert top == 7 and air", {"air": air})
    assert f"--file {Path('data/air.nc').resolve()}" in run.reason


def test_a_path_that_is_data_stays_as_it_is_and_is_named_if_it_is_needed(air, model):
    class Source:
        def __init__(self, path):
            self.path = path

    path = str(Path("data/air.nc").resolve())
    inputs = {"source": Source(path), "table": pd.DataFrame({"path": [path]}), "paths": [Path(path)]}
    inputs |= {"noted": air.assign_attrs(source=path), "encoder": OneHotEncoder(categories=[[path]])}
    code = "out = [source.path, table.path[0], str(paths[0]), noted.source, encoder.categories[0][0]]"
    assert solved(model, code, "assert len(out) == 5", inputs, files="data").value == [path] * 5
    run = solved(model, "out = open(source.path).read()", "assert out and source", inputs, files="data")
    assert f"--file {path}" in run.reason


HELPERS = """
import functools
RATE = 2
@functools.cache
def double(x): return x * RATE
def unused(x): return x
"""
REPEATED = {  # what the notebook ran, and what the code starts with
    "from helpers import double, RATE, unused": "from helpers import (\n    double, RATE, unused,\n)  # é",
    "from helpers import double as twice": "from helpers import double",
    "from helpers import *": "from helpers import *",
    "import helpers as h": "import math, helpers; double = helpers.double",
    "import helpers": "def double(x):\n    from helpers import double\n    return double(x)",
}


def test_code_may_repeat_the_notebooks_import_of_a_module_beside_it(kernel, model):
    Path("helpers.py").write_text(HELPERS)
    cell = "%%agent -n 1 --no-replay\nTwice each of `prices`, as `doubled`.\n---\nassert doubled == [2, 4]"
    for ran, start in REPEATED.items():
        kernel.ok(f"%reset -f\n{ran}\nprices = [1, 2]")
        model.says(f"{start}\ndoubled = [double(price) for price in prices]")
        kernel.ok(cell)
    kernel.ok("%reset -f\nfrom helpers import double\nprices = [1, 2]")
    model.says("from helpers import double, unused\ndoubled = [unused(double(price)) for price in prices]")
    assert "--packages helpers" in kernel.execute(cell).error


ADD_ONS = """
import pandas as pd, polars as pl, xarray as xr
from tqdm import tqdm
tqdm.pandas(disable=True)

@pd.api.extensions.register_dataframe_accessor("home")
class Home:
    def __init__(self, table): self.table = table
    def total(self): return int(self.table.area.sum()) * FACTOR

@pl.api.register_expr_namespace("home")
class HomeExpression:
    def __init__(self, column): self.column = column
    def twice(self): return self.column * 2

@xr.register_dataarray_accessor("home")
class HomeArray:
    def __init__(self, array): self.top = int(array.max())

FACTOR, homes, grid = 1, pd.DataFrame({"area": [50, 150]}), xr.DataArray([1, 5])
def label(table): return table.groupby("area").area.progress_apply(len).tolist()
"""
USES = "[label(homes), homes.home.total(), pl.select(pl.lit(2).home.twice()).item(), grid.home.top]"


def test_what_the_notebook_added_to_libraries_works_in_functions_code_tests_and_stand_ins(kernel, model):
    kernel.ok(ADD_ONS)
    model.says(f"import polars as pl\nout = {USES}\ndef total(table): return table.home.total()")
    cell = f"%%agent -n 1 --cache\nUse `label`, `homes` and `grid`.\n---\nassert out == {USES}\nassert total"
    assert kernel.ok(cell).run.warnings == []
    assert kernel.value("out, total(homes[:1])") == "([[1, 1], 200, 4, 5], 50)"
    kernel.ok("FACTOR = 2")
    kernel.ok(cell)
    assert kernel.value("out[1]") == "400"


NOTED = """
import pandas as pd
NOTE = "the merger with Initech"
@pd.api.extensions.register_series_accessor("deal")
class Deal:
    def __init__(self, column): self.note = NOTE
sizes = pd.Series([1])
def note_of(column): return column.deal.note
"""


def test_an_add_on_that_takes_text_along_must_be_named_and_its_text_is_masked(kernel, model):
    kernel.ok(NOTED)
    cell = (
        "%%agent -n 1 --no-replay --review always {}\nThe length of the note on `sizes`.\n---\nassert n == 23"
    )
    model.says("print(sizes.deal.note)\nn = len(sizes.deal.note)")
    assert "Add `-i Deal`" in kernel.execute(cell.format("")).error
    for flag in ("-i note_of", "-i Deal"):
        model.says("print(sizes.deal.note)\nn = len(sizes.deal.note)")
        run = kernel.ok(cell.format(flag)).run
        assert "Initech" in run.best.output
        assert (len(model.reviews), "Initech" in str(model.reviews)) == (1, False)


def test_an_accessor_goes_along_though_no_input_is_of_its_library(kernel, model):
    kernel.ok(f"{ADD_ONS}def top(n): return xr.DataArray([1, n]).home.top")
    kernel.ok("import functools\npd.DataFrame.one = functools.partialmethod(pd.DataFrame.head, 1)")
    model.says("out = top(7), len(homes.one())")
    kernel.ok("%%agent -n 1\nUse `top` and `homes`.\n---\nassert out == (7, 1)")


def test_a_matplotlibrc_holds_before_the_notebook_has_imported_matplotlib(kernel, model):
    Path("matplotlibrc").write_text("font.size: 19")
    model.says("import matplotlib\nsize = matplotlib.rcParams['font.size']")
    kernel.ok("%%agent -n 1\nThe size of the font.\n---\nassert size == 19")


STYLE = """
import matplotlib.pyplot as plt, seaborn as sns
from matplotlib import font_manager
font_manager.fontManager.addfont("own.ttf")
sns.set_theme(style="darkgrid", palette="colorblind", font="Own Face", rc={"figure.figsize": (2, 2)})
"""
DRAWING = """
import io, matplotlib.pyplot as plt
fig, (left, right) = plt.subplots(1, 2)
left.plot([1, 2]), right.imshow([[1, 2, 3]]), left.set_title("Sales")
fig.savefig(saved := io.BytesIO(), format="raw")
pixels = saved.getvalue()
"""


def test_a_figure_has_the_notebooks_style_and_font_to_the_pixel(kernel, model):
    import matplotlib
    from fontTools.ttLib import TTFont

    font = TTFont(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))
    for record in font["name"].names:
        record.string = "Own Face" if record.nameID in (1, 4, 16) else record.string
    font.save("own.ttf")
    kernel.ok(f"{STYLE}{DRAWING}here = pixels\ndel pixels")
    model.says(DRAWING)
    run = kernel.execute("%%agent -n 1\nDraw it, as `pixels`.\n---\nassert len(pixels) == len(here)").run
    assert run.best.failures == []
    assert (kernel.value("pixels == here"), run.best.output, run.best.files) == ("True", "", [])
