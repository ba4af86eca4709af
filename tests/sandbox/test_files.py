import os
import re
from pathlib import Path

import pytest

import agentnb
from agentnb import AgentError
from agentnb.sandbox.files import find_files, with_logs
from tests.plans import steps


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {"project/data/a.txt": "1", "project/archive/b.txt": "10", "project/.git/c": "", "far/d.txt": ""}
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text(text)
    monkeypatch.chdir(tmp_path / "project")


def test_a_linked_folder_is_granted_with_its_parent(model, any_box):
    os.symlink("../archive", "data/2024")
    code = (
        "import glob\nresult = sum(int(open(p).read()) for p in glob.glob('data/**/*.txt', recursive=True))"
    )
    assert any_box.value(code, files="data") == 11


def test_links_in_a_circle_are_followed_once():
    os.symlink(".", "data/self")
    os.symlink("../archive", "data/old")
    os.symlink("../data", "archive/new")
    assert find_files(["data"])["data"] == ["data/a.txt", "data/old/b.txt"]


@pytest.mark.parametrize(
    ("target", "file"), [("../../far", "d.txt"), ("../.git", "c"), ("..", "archive/b.txt")]
)
def test_a_link_that_opens_more_than_was_asked_is_granted_only_by_name(target, file):
    os.symlink(target, "data/more")
    with pytest.raises(AgentError, match=re.escape("Add `--file data/more`")):
        find_files(["data"])
    assert f"data/more/{file}" in find_files(["data", "./data/more/"])["data"]


def test_only_a_database_brings_the_log_beside_it():
    Path("shop.db").write_bytes(b"SQLite format 3\0")
    for name in ("shop.db-wal", "travel", "travel-journal"):
        Path(name).touch()
    assert with_logs(["shop.db", "travel"]) == ["shop.db", "travel", "shop.db-wal"]


@pytest.mark.parametrize(
    ("granted", "parts", "others"),
    [
        ("stops.shp", "stops.dbf stops.prj stops.shx", "stops.csv stops.env stops.old.dbf stops2.dbf"),
        ("a.b.SHP", "a.b.DBF a.b.SHX", "a.DBF"),
        ("scene.tif", "scene.tfw scene.tif.aux.xml", "scene.png scene.pgw scene.xml"),
        ("scan.hdr", "scan.img", "scan.txt"),
        ("scan.img", "scan.hdr", "scan.txt"),
        ("data.csv", "", "data.env data.xlsx data.dbf data.prj data.csv.bak"),
    ],
)
def test_a_file_brings_the_other_parts_of_its_format_and_no_other_namesake(granted, parts, others):
    for name in f"{granted} {parts} {others}".split():
        Path("data", name).touch()
    for grant in (f"data/{granted}", f"data/*{granted}"):
        assert find_files([grant])[grant] == [f"data/{name}" for name in (granted, *parts.split())]


def test_a_shapefile_is_read_with_its_attributes_and_its_crs(model):
    geopandas = pytest.importorskip("geopandas")
    points = geopandas.points_from_xy([1], [2])
    geopandas.GeoDataFrame({"n": [7]}, geometry=points, crs=4326).to_file("stops.shp")
    model.says(
        "import geopandas\ns = geopandas.read_file('stops.shp')\nfound = [int(s.n[0]), str(s.crs)]\ndel s"
    )
    run = agentnb.solve("Read it.", "assert found == [7, 'EPSG:4326']", files=["stops.shp"], audit=False)
    assert run.status == "passed"


def test_a_failed_run_tells_only_the_user_of_what_may_be_a_part_of_an_unknown_format(model):
    for name in ("reads.bam", "reads.bam.bai", "t.csv", "t.xlsx"):
        Path(name).write_bytes(b"\0")
    model.says("raise ValueError('no index')")
    run = agentnb.solve("Count them.", "assert n", files=["reads.bam", "t.csv"], max_iters=2)
    assert run.reason.endswith("needs reads.bam.bai beside it, add `--file reads.bam.bai`")
    assert ".bai" not in model.heard
    model.says(steps("Count them, as `n`.\n---\nassert n"), "raise ValueError('no index')")
    agentnb.solve("Count them.", plan=True, files=["reads.bam"], max_iters=1)
    assert ("no pass in" in model.heard, ".bai" in model.heard) == (True, False)


def test_a_folder_that_cannot_be_read_is_named(monkeypatch):
    def denied(path):  # root can read any folder
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "listdir", denied)
    with pytest.raises(AgentError, match="Cannot read the folder data: Permission denied"):
        find_files(["data"])


def test_a_granted_file_keeps_its_time_for_the_code_and_the_tests(model, any_box):
    os.utime("data/a.txt", ns=(0, 1_700_000_000_123_456_000))
    read = "os.stat('data/a.txt').st_mtime_ns"
    found = any_box.value(
        f"import os\nresult = {read}", tests=f"import os\nassert result == {read}", files="data"
    )
    assert found == 1_700_000_000_123_456_000
