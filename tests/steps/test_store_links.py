"""A link in a checked-out store never leads a write, or a deletion, outside it."""

import os
from pathlib import Path

import pytest

import agentnb
from agentnb.steps.store_file import put_in_store
from tests.notebooks import files_in


@pytest.fixture
def outside():
    Path("mine").mkdir()
    for name in ("data", ".gitignore"):
        Path("mine", name).write_text("mine")
    return files_in("mine")


def link(name, target):
    Path(".agentnb", name).parent.mkdir(parents=True, exist_ok=True)
    os.symlink(os.path.abspath(target), Path(".agentnb", name))


@pytest.mark.parametrize("content", [b"new", None], ids=["write", "delete"])
@pytest.mark.parametrize("name", ["documents/data", "documents/abc/data"])
def test_a_linked_folder_is_refused(name, content, outside):
    link("documents", "mine")
    with pytest.raises(OSError, match="link"):
        put_in_store(Path(".agentnb"), name, content)
    assert (files_in("mine"), Path("mine/abc").exists()) == (outside, False)


def test_a_linked_file_is_itself_replaced(outside):
    link("entry.json", "mine/data")
    put_in_store(Path(".agentnb"), "entry.json", b"new")
    assert (files_in("mine"), files_in(".agentnb")) == (outside, {Path(".agentnb/entry.json"): b"new"})


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((folder, "mine") for folder in ("audits", "written", "outputs")),
        *((f"{folder}/.gitignore", "mine/data") for folder in ("audits", "written")),
    ],
)
def test_a_run_changes_nothing_outside(name, target, outside, model):
    link(name, target)
    model.says("n = sum(xs)\nopen('out', 'w').close()")
    run = agentnb.solve("Add up `xs` as `n`.", "assert n == 3", {"xs": [1, 2]}, write="out")
    assert (run.status, files_in("mine")) == ("passed", outside)
    assert ("store" in [warning.kind for warning in run.warnings]) == (name in ("written", "outputs"))
