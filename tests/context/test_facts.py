"""What a request says of libraries, limits and inputs, and how much room it takes."""

import sys
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest

from agentnb.agent.prompts import Prompts
from agentnb.cell.suite import Suite
from agentnb.cell.task import Context, Task
from agentnb.context import facts, libraries
from agentnb.settings import Settings

SMALL = pd.DataFrame({"city": ["Oslo", "Lima"], "price": [1.5, 2.0]})
WIDE = pd.DataFrame({f"column_{n}": range(5) for n in range(150)})


def request(task, room=None, **more):
    return Prompts(".agentnb", "").render(
        "code", **facts.for_code(task, Settings(), room), sample=None, **more
    )


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(libraries, "library_folders", lambda: [Path("site")])
    records = (
        "scikit_learn-1.5.0.dist PyYAML-6.0-py3.11.egg xgboost-2.1.dist torch-2.4+cpu.dist six-1.16.dist"
    )
    for record in records.split():
        Path(f"site/{record}-info").mkdir(parents=True)
    Path("site/xgboost-2.1.dist-info/direct_url.json").write_text('{"dir_info": {"editable": true}}')


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        (Settings(sandbox="bubblewrap"), "scikit-learn 1.5.0, pyyaml 6.0, torch 2.4+cpu"),
        (Settings(base_image="python:3.12"), "scikit-learn 1.5.0"),
        (Settings(image="ours"), ""),
        (Settings(sandbox="kubernetes", image="ours"), ""),
    ],
)
def test_only_libraries_that_the_sandbox_has_are_named(site, settings, told):
    assert facts.for_code(Task("Go."), settings)["libraries"] == told


def test_a_remote_engine_has_only_what_is_built_into_its_image(site, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "tcp://127.0.0.1:1")
    assert libraries.installed(Settings()) == ["scikit-learn 1.5.0"]


def test_the_limits_are_those_of_the_run():
    limits = facts.for_code(Task("Go."), Settings(timeout=90, memory=2**29))["limits"]
    assert all(part in limits for part in ("90 seconds", "512 MB", "Only your colleague"))


def test_requests_start_alike_and_one_for_a_small_table_is_short():
    one, other = request(Task("Go.", inputs={"df": SMALL})), request(Task("Stop."))
    start = one.partition("Already in memory")[0]
    assert (other.startswith(start), f"pandas {metadata.version('pandas')}" in start) == (True, True)
    assert len(one) < 1500


def test_no_variables_are_said_to_be_in_memory_only_if_there_are_none():
    assert "No variables" in request(Task("Go."))
    assert "No variables" not in request(Task("Go.", context=Context(True, {"df": SMALL})))


def test_the_request_says_whose_the_tests_are():
    task = Task("Go.", Suite("assert x"))
    assert "Your colleague wrote these tests" in request(task, tests_by="user")
    assert "A model drafted these tests" in request(task, tests_by="model")


@pytest.mark.parametrize("room", [None, 8000, 1500])
def test_a_request_keeps_to_its_room_and_to_what_the_task_names(room):
    for n in range(60):
        Path(f"{'abcdef'[n % 6]}{'ghijklmnop'[n // 6]}.csv").write_text("key,value\n" * 150)
    files = tuple(map(str, sorted(Path().glob("*.csv"))))
    task = Task("Join column_140 to fp.csv.", inputs=dict.fromkeys("abc", WIDE), files=files)
    text = request(task, room)
    assert len(text) < (room or 32_000) + 500
    assert all(part in text for part in ("- column_140: int64", "The file 'fp.csv'", "60 files"))
