import os
import re
from pathlib import Path

import pytest

from agentnb import AgentError
from agentnb.sandbox.files import find_files, with_logs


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
