"""Installing programs, and running servers for no longer than a command needs them.

Usage: services.py PROGRAM=DEBIAN_PACKAGE...
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(__file__).absolute().parent.parent / ".cache"


def say(message):
    print(f"==> {message}", file=sys.stderr, flush=True)


def can_install():
    return os.geteuid() == 0 and bool(shutil.which("apt-get"))


def apt_install(packages):
    """`packages` maps each program to the Debian package that has it."""
    if missing := [package for program, package in packages.items() if not shutil.which(program)]:
        say(f"Installing {', '.join(missing)} with apt.")
        quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "stdout": subprocess.DEVNULL}
        subprocess.run(["apt-get", "update"], check=True, **quietly)
        subprocess.run(
            ["apt-get", "install", "-y", "--no-install-recommends", *missing], check=True, **quietly
        )


def conda_program(program, package):
    """The program from PATH, else from conda-forge."""
    installed = CACHE / program / "bin" / program
    if found := shutil.which(installed) or shutil.which(program):
        return str(found)
    if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        sys.exit(
            f"This needs {program}. Install it, or install micromamba or conda so that it can be fetched."
        )
    say(f"Installing {program} from conda-forge into {CACHE}.")
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", "-y", "-q", "-p", CACHE / program, *channel, package], check=True)
    return str(installed)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serving(command, answers, env=None):
    """Runs a server for the block. `answers` raises OSError until it is up."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(129))
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            for _ in range(600):
                try:
                    answers()
                    break
                except OSError:
                    if server.poll() is not None:
                        break
                    time.sleep(0.1)
            if server.poll() is not None:
                log.seek(0)
                sys.exit(f"{command[0]} did not start:\n{log.read().decode(errors='replace')[-2000:]}")
            yield
        finally:
            server.terminate()
            try:
                server.wait(60)
            except subprocess.TimeoutExpired:
                os.killpg(server.pid, signal.SIGKILL)


def run(command, variables):
    """The command's exit code. Ctrl-C is the command's to handle; if we are ended, so is it."""
    process = subprocess.Popen(command, env=os.environ | variables)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: process.terminate())
    return process.wait()


if __name__ == "__main__":
    apt_install(dict(pair.split("=") for pair in sys.argv[1:]))
