import subprocess
import sys
from pathlib import Path

import pytest

from agentnb.agent.prompts import BUILT_IN, Prompts
from agentnb.cli import main
from agentnb.cli.prompts import PURPOSES
from agentnb.settings import Settings
from tests.notebooks import agentnb

PROMPTS = Path(".agentnb/prompts")


def test_help_lists_every_command_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "agentnb", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert all(f"  {name} " in done.stdout for name in main.commands)
    assert imported.isdisjoint({"httpx2", "docker", "nbformat", "IPython", "pytest", "numpy"})


def test_a_bad_setting_is_a_plain_message(monkeypatch):
    monkeypatch.setenv("AGENTNB_MAX_ITERS", "many")
    result = agentnb("doctor")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: `AGENTNB_MAX_ITERS` must be")


def test_doctor_tries_the_endpoint_and_the_sandbox_and_shows_no_key(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    result = agentnb("doctor")
    assert (result.exit_code, model.requests) == (0, []), result.output
    assert "scripted" in result.stdout
    assert "ran code as user" in result.stdout
    assert "sk-made" not in result.output


@pytest.mark.parametrize(
    ("offered", "listed"), [("llama", True), ("llama:latest", True), ("llama:8b", False)]
)
def test_doctor_says_whether_the_model_is_listed(offered, listed, model, monkeypatch):
    model.models = [offered]
    monkeypatch.setenv("AGENTNB_MODEL", "llama")
    assert ("not listed" not in agentnb("doctor").stdout) == listed


def test_doctor_reports_every_problem(endpoint, monkeypatch, tmp_path):
    endpoint.models = ["one", "another"]
    monkeypatch.setenv("AGENTNB_SANDBOX", "docker")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    result = agentnb("doctor")
    assert result.exit_code == 2
    assert [line.split()[0] for line in result.stdout.splitlines() if "✗" in line] == ["model", "sandbox"]


def test_doctor_prints_to_a_windows_pipe(endpoint, monkeypatch, tmp_path):
    endpoint.models = ["one", "模型"]
    monkeypatch.setenv("AGENTNB_SANDBOX", "docker")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = subprocess.run([sys.executable, "-m", "agentnb", "doctor"], capture_output=True, encoding="cp1252")
    assert done.returncode == 2, done.stderr
    assert "model    X Choose a model" in done.stdout


def test_every_template_has_its_purpose():
    assert set(PURPOSES) == {path.stem for path in BUILT_IN.glob("*.md")}


def test_a_copied_template_is_listed_as_overridden_and_is_used():
    assert agentnb("prompts", "--copy", "system").exit_code == 0
    (PROMPTS / "system.md").write_text("Be brief.")
    (PROMPTS / "sytem.md").touch()
    result = agentnb("prompts")
    assert [line.split()[0] for line in result.stdout.splitlines() if "overridden" in line] == ["system"]
    assert "sytem.md is not used" in result.stderr
    assert Prompts(Settings.load().store, "").render("system") == "Be brief."


def test_copying_keeps_what_is_there():
    PROMPTS.mkdir(parents=True)
    (PROMPTS / "code.md").write_text("mine")
    assert "kept" in agentnb("prompts", "--copy").stdout
    assert (PROMPTS / "code.md").read_text() == "mine"
    assert (PROMPTS / "tests.md").read_bytes() == (BUILT_IN / "tests.md").read_bytes()


@pytest.mark.parametrize(
    ("name", "message"), [("../x", "There is no template"), ("code", "cannot be written")]
)
def test_a_copy_that_cannot_be_made_says_why(name, message):
    Path(".agentnb").touch()
    result = agentnb("prompts", "--copy", name)
    assert result.exit_code == 2
    assert message in result.stderr
