"""Run a command with a sandbox at hand, installing what is missing.

Usage: sandboxes.py any|all COMMAND...
`any` uses a Docker engine if one answers, else bubblewrap or Landlock. `all` follows test-tools.sh and
wants all: as root it starts a private engine while the command runs, and tells the tests not to skip.
"""

import os
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from services import apt_install, can_install, conda_program, run, say, serving

from agentnb import AgentError
from agentnb.sandbox.backends.choose import choose
from agentnb.settings import Settings


def problem(name):
    try:
        choose(Settings(sandbox=name))
    except AgentError as error:
        return str(error)
    return None


@contextmanager
def private_engine():
    """With no bridge and no firewall rules, it leaves the machine's network as it is."""
    # Not under the checkout, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="agentnb-", ignore_cleanup_errors=True) as folder:
        address = f"{folder}/docker.sock"
        places = [
            "--data-root",
            f"{folder}/data",
            "--exec-root",
            f"{folder}/exec",
            "--pidfile",
            f"{folder}/pid",
        ]
        offline = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]

        def answers():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address)

        say("Starting a private Docker engine.")
        with serving(["dockerd", *places, *offline, "-H", f"unix://{address}"], answers):
            yield f"unix://{address}"


def provide_any():
    if problem("docker"):
        say("No Docker engine answers, so the sandbox is bubblewrap, or else Landlock.")
        if can_install():
            apt_install({"bwrap": "bubblewrap"})
        elif sys.platform == "linux" and problem("auto"):
            os.environ["PATH"] += f":{Path(conda_program('bwrap', 'bubblewrap')).parent}"
        if reason := problem("auto"):
            sys.exit(reason)


def provide_all(stack):
    if can_install():
        if problem("docker"):
            os.environ["DOCKER_HOST"] = stack.enter_context(private_engine())
        os.environ["TEST_BACKENDS"] = "docker bubblewrap" + ("" if problem("landlock") else " landlock")


if __name__ == "__main__":
    wanted, *command = sys.argv[1:]
    with ExitStack() as stack:
        provide_all(stack) if wanted == "all" else provide_any()
        sys.exit(run(command, {}))
