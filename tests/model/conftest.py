import openai  # noqa: F401  # or its import would count against the first test's deadline
import pytest


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("agentnb.model.endpoint._FIRST_PAUSE", 0.001)
