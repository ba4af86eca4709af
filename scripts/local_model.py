"""Run a command with a model endpoint: the configured one, else a small local model.

Usage: local_model.py [--no-wait] COMMAND...
With --no-wait the command starts while the model is set up. The model is served for as long as it runs.
"""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import granite
from services import free_port, run, say

from agentnb.model.endpoint import OPENAI_URL, api_key, base_url, shown_url
from agentnb.settings import Settings


@contextmanager
def served_meanwhile(port):
    # In a session of its own, since Ctrl-C only asks JupyterLab whether to stop.
    server = subprocess.Popen([sys.executable, granite.__file__, str(port)], start_new_session=True)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def main(arguments):
    no_wait = arguments[0] == "--no-wait"
    command = arguments[no_wait:]
    settings = Settings.load()
    if api_key(settings) or settings.api_key_command or base_url(settings) != OPENAI_URL:
        say(f"Using the configured endpoint, {shown_url(settings)}.")
        return run(command, {})
    port = free_port()
    variables = {
        "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
        "AGENTNB_MODEL": granite.NAME,
        # The server's default of 1.0 is too wild for a model this small.
        "AGENTNB_TEMPERATURE": os.environ.get("AGENTNB_TEMPERATURE", "0.5"),
    }
    with (served_meanwhile if no_wait else granite.served)(port):
        return run(command, variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
