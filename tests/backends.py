"""Which back ends this machine has, and which one serves the tests that are not about back ends."""

import functools
import os

from agentnb import AgentError
from agentnb.sandbox.backends.choose import choose
from agentnb.settings import Settings

EVERYTHING = bool(os.environ.get("TEST_ALL"))  # `make test-all`


@functools.cache
def why_unavailable(name):
    try:
        choose(Settings(sandbox=name))
    except AgentError as error:
        return str(error)
    return None


def usual_sandbox():
    """As variables. Bubblewrap starts sooner than the container that `auto` would choose."""
    return {} if EVERYTHING or why_unavailable("bubblewrap") else {"AGENTNB_SANDBOX": "bubblewrap"}
