"""Geometries, and the tables that hold them, are data."""

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import agentnb
from agentnb import expect
from agentnb.review.damage.kinds import damages
from agentnb.values.codec.encoding import Inexact, Malformed, decode, encode
from agentnb.values.comparing.compare import alike, same
from agentnb.values.describing.describe import describe

SHAPES = [
    *(
        "POINT (1 2)",
        "POINT EMPTY",
        "POINT Z (1 2 3)",
        "LINEARRING (0 0, 1 1, 1 0, 0 0)",
        "MULTIPOLYGON EMPTY",
    ),
    *("POLYGON ((0 0, 4 0, 4 4, 0 0), (2 1, 3 1, 3 2, 2 1))", "MULTIPOINT (EMPTY, (1 2))", None),
    "GEOMETRYCOLLECTION (MULTILINESTRING ((0 0, 1 1)), GEOMETRYCOLLECTION (POINT (1 1)))",
]


def places():
    table = gpd.GeoDataFrame({"n": range(len(SHAPES))}, geometry=gpd.GeoSeries.from_wkt(SHAPES, crs=4326))
    return table.rename_geometry("shape").assign(metric=table.geometry.set_crs(3857, allow_override=True))


def plots():
    boxes = [shapely.box(10 + n, 59, 11 + n, 60) for n in range(6)]
    return gpd.GeoDataFrame({"id": range(6), "owner": list("aabbcc")}, geometry=boxes, crs=4326)


def test_a_table_arrives_with_its_class_shapes_systems_and_active_column():
    table = decode(encode(places()))
    assert (type(table), table.geometry.name, table.n.tolist()) == (gpd.GeoDataFrame, "shape", [*range(9)])
    assert (table.crs.srs, table.metric.crs.srs) == ("EPSG:4326", "EPSG:3857")
    assert [None if shape is None else shape.wkt for shape in table.geometry] == SHAPES


def test_so_do_its_parts():
    table = places()
    marked = shapely.set_srid(table.geometry[8], 4326)
    for value in (table[:0], table.metric, pd.DataFrame(table), table.crs, list(table.geometry), marked):
        assert same(decode(encode(value)), value)
    assert shapely.get_srid(decode(encode(marked))) == 4326


def test_tables_differ_by_system_active_column_and_shape_but_are_alike_in_any_order():
    table = places()
    others = [table.set_crs(3857, allow_override=True), table.set_geometry("metric"), table.copy()]
    others[2].loc[0, "shape"] = shapely.Point(1, 2.001)
    assert [(same(table, other), alike(table, other)) for other in others] == [(False, False)] * 3
    turned = plots().set_geometry(plots().reverse())[::-1].reset_index(drop=True)
    assert (same(plots(), turned), alike(plots()[["geometry"]], turned[["geometry"]])) == (False, True)


@pytest.mark.parametrize("form", [lambda shape: shape, lambda shape: gpd.GeoSeries([shape])])
def test_nested_wkb_never_reaches_geos(form):
    line = shapely.LineString([(0, n) for n in range(9)])
    nested = b"\x01\x07\0\0\0\x01\0\0\0" * (len(line.wkb) // 9 - 1) + b"\x01\x07" + bytes(7)
    assert shapely.from_wkb(nested).geom_type == "GeometryCollection"
    with pytest.raises(Malformed, match="has members"):
        decode(encode(form(line)).replace(line.wkb, nested))


def test_a_system_that_names_a_file_stays_in_and_is_not_read():
    with pytest.raises(Inexact, match="names a file"):
        encode(plots().set_crs("+proj=longlat +nadgrids=@../grid.gsb", allow_override=True))
    with pytest.raises(Malformed, match="names a file"):
        decode(encode(plots().crs).replace(b"EPSG:4326", b"init=/a:1"))


@pytest.mark.parametrize("sample", [True, False])
def test_the_model_is_told_the_class_and_each_system_with_its_unit(sample):
    told = describe(places().set_crs(None, allow_override=True), sample=sample, profile=True)
    assert all(part in told for part in ("GeoDataFrame", "shape: geometry with no CRS", "EPSG:3857", "metre"))


def test_a_step_gives_a_real_table_that_is_checked_scored_and_traced(model):
    model.says("owned = plots.to_crs(3035).dissolve('owner').reset_index()")
    tests = """
from geopandas.testing import assert_geodataframe_equal
assert_geodataframe_equal(owned, plots.to_crs(3035).dissolve("owner").reset_index())
expect(owned).rows(3).unique("owner", "geometry").no_nulls()
"""
    run = agentnb.solve("Merge the plots of each owner.", tests, {"plots": plots()}, max_iters=1)
    assert (run.status, run.warnings, type(run.value)) == ("passed", [], gpd.GeoDataFrame)
    assert run.value.crs.to_epsg() == 3035
    assert "EPSG:4326" in str(run.sent)
    assert run.previews[0].summary.startswith("geopandas GeoDataFrame, 3 rows × 3 columns, CRS EPSG:3035")


@pytest.mark.parametrize("table", [places(), plots().geometry])
def test_a_damaged_copy_differs_only_by_its_damage(table):
    damaged = [damage.apply() for damage in damages(table)]
    assert {(type(each), each.crs.srs, each.geometry.name) for each in damaged} == {
        (type(table), "EPSG:4326", table.geometry.name)
    }


def test_the_same_numbers_in_another_system_are_not_equal():
    expect(plots()).equals(plots())
    with pytest.raises(AssertionError, match=r"'geometry' with CRS EPSG:4326 .*, got CRS EPSG:3857"):
        expect(plots().set_crs(3857, allow_override=True)).equals(plots())


def test_another_system_is_drift_and_other_shapes_are_not(model):
    def warnings(table):
        model.says("n = int((plots.geometry.length > 0).sum())")
        run = agentnb.solve("Count the plots.", "assert n == len(plots)", {"plots": table}, audit=False)
        return [warning.message for warning in run.warnings if warning.kind == "drift"]

    assert (warnings(plots()), warnings(plots().set_geometry(plots().scale(3, 2).boundary))) == ([], [])
    assert "EPSG:3035" in warnings(plots().to_crs(3035))[0]


def test_a_shapefile_is_written_with_its_other_parts(model):
    model.says("plots.to_file('plots.shp')")
    tests = "import geopandas\nassert len(geopandas.read_file('plots.shp')) == len(plots)"
    agentnb.solve("Save the plots.", tests, {"plots": plots()}, write="plots.shp", max_iters=1)
    saved = gpd.read_file("plots.shp")
    assert (list(saved.owner), saved.crs.to_epsg(), "shx" in model.prompt(0)) == (list("aabbcc"), 4326, False)
