"""The same code gives the same result in the sandbox as in the kernel."""

import calendar
import datetime as dt
import decimal
import locale
import shutil
import time
from contextlib import contextmanager
from importlib import import_module, resources
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.conftest import lacks

pytestmark = pytest.mark.usefixtures("light_start")

MOMENTS = "[str(dt.datetime.fromtimestamp(t)) for t in (1_700_000_000, 1_720_000_000)]"
IMPORTS = "import calendar, datetime as dt, decimal, locale, numpy as np\n"


@pytest.fixture
def set_zone(monkeypatch):
    with monkeypatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()


@contextmanager
def changed(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


def test_the_time_zone_is_the_kernels_and_follows_it(box, set_zone, tmp_path):
    (tmp_path / "own").write_bytes(resources.files("tzdata.zoneinfo").joinpath("Asia/Kathmandu").read_bytes())
    seen = set()
    for zone in ("Pacific/Auckland", ":America/Los_Angeles", "EST5EDT,M3.2.0,M11.1.0", f"{tmp_path}/own", ""):
        set_zone(zone)
        here = eval(MOMENTS, {"dt": dt})
        run = box.solve(f"{IMPORTS}result = {MOMENTS}", tests=f"{IMPORTS}assert result == {MOMENTS}")
        assert (run.outputs["result"], run.attempts[0].files) == (here, [])
        seen.add(tuple(here))
    assert len(seen) == 5


def test_a_library_that_reads_the_zones_name_finds_it(model, any_box, set_zone):
    set_zone("Asia/Tokyo")
    code = "import duckdb\nresult = duckdb.sql(\"select current_setting('TimeZone')\").fetchall()[0][0]"
    assert any_box.value(code) == "Asia/Tokyo"


OPTIONS = {
    "decimal": (lambda: decimal.localcontext(prec=3, rounding="ROUND_UP"), "decimal.Decimal(1) / 3"),
    "calendar": (lambda: changed(calendar.setfirstweekday, 6, 0), "calendar.monthcalendar(2024, 2)"),
    "locale": (
        lambda: changed(lambda name: locale.setlocale(locale.LC_COLLATE, name), "C.UTF-8", "C"),
        "locale.setlocale(locale.LC_COLLATE)",
    ),
    "numpy's errors": (lambda: np.errstate(divide="raise"), "np.geterr()"),
    "numpy's printing": (lambda: np.printoptions(precision=2), "str(np.array([1 / 3]))"),
    "pandas": (
        lambda: pd.option_context("display.precision", 2),
        "__import__('pandas').Series([1 / 3]).to_string()",
    ),
    "pandas' formats": (
        lambda: pd.option_context("display.float_format", "{:.1f}".format),
        "__import__('pandas').Series([1 / 3]).to_string()",
    ),
    "polars": (
        lambda: pl.Config(float_precision=0, tbl_formatting="ASCII_MARKDOWN"),
        "str(__import__('polars').DataFrame({'a': [1 / 3]}))",
    ),
    "scikit-learn": (
        lambda: import_module("sklearn").config_context(transform_output="pandas"),
        "str(type(__import__('sklearn.preprocessing').preprocessing.Normalizer().fit_transform([[1]])))",
    ),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_holds_for_the_code_and_the_tests_of_one_run(name, model, any_box):
    setting, expression = OPTIONS[name]
    names = {"calendar": calendar, "decimal": decimal, "locale": locale, "np": np}
    code, tests = f"{IMPORTS}result = {expression}", f"{IMPORTS}assert result == {expression}"
    with setting():
        here = eval(expression, names)
        run = any_box.solve(code, tests=tests)
    assert (run.outputs["result"], run.warnings) == (here, [])
    assert any_box.value(code, tests=tests) == eval(expression, names) != here


def test_a_locales_variable_is_passed_on_only_if_it_works(model, any_box, monkeypatch):
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.setenv("LC_TIME", "xx_XX.UTF-8")
    monkeypatch.setenv("LC_NUMERIC", "POSIX")
    code = "import locale\nlocale.setlocale(locale.LC_ALL, '')\nresult = locale.setlocale(locale.LC_NUMERIC)"
    run = any_box.solve(code)
    assert (run.outputs["result"], run.warnings) == ("C", [])


def test_a_locale_that_the_sandbox_lacks_is_pointed_out(model, any_box, monkeypatch, tmp_path):
    if not Path("/usr/lib/locale/C.utf8").is_dir():
        lacks("There is no locale to copy.")
    shutil.copytree("/usr/lib/locale/C.utf8", tmp_path / "xx_XX.utf8")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    with changed(lambda name: locale.setlocale(locale.LC_TIME, name), "xx_XX.utf8", "C"):
        run = any_box.solve("result = 1")
    assert [warning.kind for warning in run.warnings] == ["versions"]
    assert "it cannot set the locale xx_XX.utf8" in run.warnings[0].message


def test_an_option_that_is_a_function_takes_no_variable_along(model, any_box):
    password = "planted"
    with pd.option_context("display.float_format", lambda number: password):
        assert any_box.value("import pandas as pd\nresult = pd.Series([0.5]).to_string()") == "0    0.5"


def test_a_font_and_an_added_method_reach_every_back_end(box, monkeypatch, tmp_path):
    matplotlib, manager = map(pytest.importorskip, ("matplotlib", "matplotlib.font_manager"))
    font = shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/cmr10.ttf"), tmp_path / "own.ttf")
    entry = manager.FontEntry(fname=str(font), name=tmp_path.name, size="scalable")
    monkeypatch.setattr(manager.fontManager, "ttflist", [*manager.fontManager.ttflist, entry])
    monkeypatch.setattr(pd.Series, "top", lambda column: int(column.max()), raising=False)
    code = """
import pandas as pd, matplotlib.font_manager
font = matplotlib.font_manager.fontManager.ttflist[-1]
result = font.name, ".agentnb-" in font.fname, pd.Series([1, 2]).top()
"""
    with matplotlib.rc_context({"font.family": tmp_path.name}):
        assert box.value(code) == ("cmr10", True, 2)
