import subprocess
import sys

from tests.scripted import Reply

REPLAY = """
import agentnb, sys
print(agentnb.produce("Greet.", lambda text: None).value, "openai" in sys.modules)
"""
PRELOAD = """
import sys
from agentnb.notebook import preload

run_all = [True, False, True, False, True]
def is_busy():
    assert "openai" not in sys.modules
    return run_all and run_all.pop()

preload.prepare(is_busy)
print(len(run_all), "openai" in sys.modules)
"""


def printed(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def test_a_replay_does_not_import_openai(endpoint):
    endpoint.says(Reply("hello"))
    assert [printed(REPLAY), printed(REPLAY)] == ["hello True", "hello False"]


def test_openai_is_preloaded_only_once_the_cells_have_ended(endpoint):
    assert printed(PRELOAD) == "0 True"
