import pytest

from agentnb import AgentError
from agentnb.settings import GB, MB, AgentNB, Settings


def test_keywords_beat_traits_which_beat_variables(monkeypatch):
    assert Settings.load().max_iters == 5
    monkeypatch.setenv("AGENTNB_MAX_ITERS", "4")
    assert Settings.load().max_iters == 4
    AgentNB.instance().max_iters = 3
    assert Settings.load().max_iters == 3
    assert Settings.load({"max_iters": 2}).max_iters == 2


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("memory", "512m", 512 * MB),
        ("memory", " 1.5 GiB", 1.5 * GB),
        ("memory", 2 * GB, 2 * GB),
        ("idle", "5 min", 300),
        ("timeout", 0.5, 0.5),
        ("token_budget", "20k", 20_000),
        ("token_budget", "20,000", 20_000),
        ("audit", "Off", False),
        ("audit", False, False),
        ("sandbox", "Docker", "docker"),
        ("temperature", 0, 0),
    ],
)
def test_values_as_people_type_them(name, typed, value):
    assert getattr(Settings.load({name: typed}), name) == value


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("max_iters", 0),
        ("max_iters", "2.5"),
        ("memory", 4),
        ("timeout", "soon"),
        ("sandbox", "none"),
        ("cpus", "1_"),
    ],
)
def test_a_bad_value_names_its_source_and_what_would_do(name, typed, monkeypatch):
    monkeypatch.setenv(f"AGENTNB_{name.upper()}", str(typed))
    with pytest.raises(AgentError, match=f"`AGENTNB_{name.upper()}` must be (a |auto).*, not '{typed}'"):
        Settings.load()


def test_a_misspelt_setting_gets_the_right_name():
    with pytest.raises(AgentError, match="Did you mean `max_iters`"):
        Settings.load({"max_iter": 3})


def test_a_key_given_for_its_variable_is_not_repeated():
    with pytest.raises(AgentError, match="not the key itself") as raised:
        Settings.load({"api_key_env": "sk-abc123"})
    assert "abc123" not in str(raised.value)
