"""Imports point down the table in docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import agentnb

LAYERS = [
    "errors suite flow task settling cell flags record settings journal values checks",
    "guest",
    "sandbox",
    "model render",
    "verify",
    "loop",
    "wiring grants store",
    "rerun export repair doctor",
    "notebook api cli server __init__ __main__",
]
FLOOR = {part: floor for floor, parts in enumerate(LAYERS) for part in parts.split()}
PACKAGE = Path(agentnb.__file__).parent


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("agentnb"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("part", FLOOR)
def test_no_part_imports_one_above_it(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")]
    upward = {
        (path.name, other) for path in paths for other in imported_parts(path) if FLOOR[other] > FLOOR[part]
    }
    assert paths
    assert not upward


def test_the_loop_knows_only_the_record():
    assert set(imported_parts(PACKAGE / "loop.py")) == {"journal", "record"}
