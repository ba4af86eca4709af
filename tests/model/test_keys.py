import json
from pathlib import Path

import psutil
import pytest

import agentnb
from agentnb import AgentError, doctor
from agentnb.record import to_json
from agentnb.render.html import run_html
from agentnb.settings import Settings
from tests.model.replies import ask, refusal
from tests.sandbox.rig import eventually
from tests.scripted import Reply

# Its keys have no shape that the filter would know them by.
COUNTING = "echo >> runs; echo opensesame$(grep -c '' runs)"
EXPIRED = refusal(401, "The token opensesame1 has expired.")


@pytest.fixture(autouse=True)
def no_key_known(monkeypatch):
    monkeypatch.setattr("agentnb.model.keys._printed", [])


def keys_sent(endpoint):
    return [headers["Authorization"][7:] for headers in endpoint.headers[-len(endpoint.requests) :]]


def test_the_command_runs_once_and_again_when_its_key_is_refused(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-variables")
    endpoint.says(Reply("hello"), Reply("hello"), EXPIRED, Reply("hello"))
    assert [ask(api_key_command=COUNTING).value for _ in range(4)] == ["hello"] * 4
    assert keys_sent(endpoint) == ["opensesame1"] * 3 + ["opensesame2"] * 2


def test_another_profile_gets_its_own_key(endpoint, monkeypatch):
    endpoint.says(Reply("hello"))
    for profile in ("staging", "production"):
        monkeypatch.setenv("PROFILE", profile)
        ask(api_key_command="echo key-of-$PROFILE")
    assert keys_sent(endpoint) == ["key-of-staging", "key-of-production"]


def test_a_new_key_that_is_refused_too_ends_the_run_and_neither_is_shown(endpoint):
    endpoint.says(EXPIRED, refusal(401, "Neither opensesame1 nor opensesame2."))
    with pytest.raises(
        AgentError, match=r"refused the key that `api_key_command` printed.*\nSign in"
    ) as raised:
        ask(api_key_command=COUNTING)
    assert len(endpoint.requests) == 2
    assert "opensesame" not in str(raised.value)


def test_a_refused_key_in_a_variable_points_to_the_command(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "opensesame1")
    endpoint.says(EXPIRED)
    with pytest.raises(AgentError, match="If your keys expire, set `api_key_command`"):
        ask()


def test_printed_keys_stay_out_of_records_and_prompts_from_the_first_call(endpoint, tmp_path):
    endpoint.says(EXPIRED, Reply("opensesame1 or opensesame2?"), Reply("hello"))
    run = agentnb.produce("Say hello, opensesame1.", lambda text: text == "hello", api_key_command=COUNTING)
    stored = [path.name + path.read_text() for path in tmp_path.glob(".agentnb/*") if path.is_file()]
    assert run.status == "passed"
    assert "opensesame" not in json.dumps([to_json(run), run_html(run), endpoint.heard, stored])


def test_a_replay_and_the_status_neither_run_nor_show_the_command(endpoint):
    endpoint.says(Reply("hello"))
    for settings in ({}, {"api_key_command": COUNTING}, {"api_key_command": COUNTING, "offline": True}):
        assert agentnb.produce("Say hello.", lambda text: text == "hello", **settings).value == "hello"
    status = doctor.status(Settings.load({"api_key_command": COUNTING}))
    assert "(key from api_key_command)" in status
    assert "opensesame" not in status
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (
            "echo \"Please run 'az login'\" >&2; exit 3",
            "status 3: Please run 'az login'\nRun it in a terminal",
        ),
        ("echo opensesame; echo got opensesame >&2; false", r"status 1: got \[masked\]"),
        ("opensesame-0123456789-pasted", "status 127: .*not found"),
        ("read answer", "status 1: no reason given"),
        ("true", "printed nothing"),
        ("echo Bearer opensesame", "printed more than a key"),
        (r"printf 'warning\nopensesame'", "printed more than a key"),
        (r"printf 'opensesame\377'", "printed more than a key"),
        ("yes opensesame | head -c 200000; sleep 600", "did not end"),
        (["echo", "opensesame"], "must be a shell command, as one string"),
    ],
)
def test_a_command_that_gives_no_key_is_explained_without_its_output(command, advice, endpoint):
    with pytest.raises(AgentError, match=advice) as raised:
        ask(api_key_command=command)
    assert "opensesame" not in str(raised.value)
    assert not endpoint.requests


def test_a_command_that_hangs_ends_with_the_run(endpoint):
    assert ask(api_key_command="sleep 600 & echo $! > pid; wait", deadline=2).stop == "deadline"
    pid = int(Path("pid").read_text())
    assert eventually(
        lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", seconds=5
    )
