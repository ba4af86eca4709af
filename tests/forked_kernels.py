"""Starts each kernel as a fork of a process that has done the imports: half of a short test's time.

It is still a new ipykernel that has run nothing, with the environment and folder that Jupyter gives it.
"""

import gc
import itertools
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module

import psutil
from jupyter_client.launcher import launch_kernel
from jupyter_client.provisioning import local_provisioner

# What a kernel has loaded by the end of its first agent cell, beside what `prepare` loads.
MODULES = ["ipykernel.kernelapp", "ipykernel.debugger", "agentnb.notebook.magic", "openai.resources.chat"]
COLD = "TEST_COLD_KERNEL"
# A kernel for which one of these differs gets an interpreter of its own.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", COLD)


def install():
    """From now on, in this process. A Jupyter server can call it from its configuration file."""
    # They take turns, so that a test which restarts a kernel gets other hashes and addresses, as a user does.
    parents = itertools.cycle([Parent(), Parent()])

    def launch(cmd, *, env, cwd=None, stdout=None, stderr=None, **others):
        parent = next(parents)
        is_usual = cmd[:3] == [sys.executable, "-m", "ipykernel_launcher"] and not others
        if is_usual and _read_at_start(env) == _read_at_start(parent.env):
            streams = [stdout.fileno() if stdout else 1, stderr.fileno() if stderr else 2]
            with suppress(ValueError):  # the fork died before it gave its id, so start a kernel as usual
                return parent.fork(cmd[2:], env, os.path.abspath(cwd or "."), streams)
        return launch_kernel(cmd, env=env, cwd=cwd, stdout=stdout, stderr=stderr, **others)

    local_provisioner.launch_kernel = launch


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


class Parent:
    """It starts when it is first needed, and ends with this process."""

    def __init__(self):
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AGENTNB_")}
        self._process, self._turn = None, threading.Lock()

    def fork(self, argv, env, cwd, streams):
        with self._turn:
            if not self._process:
                self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    self._process = subprocess.Popen(
                        [sys.executable, __file__], stdin=theirs, env=self.env, start_new_session=True
                    )
            answer, theirs = socket.socketpair()  # its own, which closes if the fork dies
            with theirs:
                request = json.dumps([argv, dict(env), cwd]).encode()
                socket.send_fds(self._socket, [request], [*streams, theirs.fileno()])
            with answer:
                return Forked(int(answer.recv(100)))


class Forked(psutil.Process):
    """What Jupyter uses of a `Popen`."""

    stdin = stdout = stderr = None

    def poll(self):
        return None if self.is_running() else 0

    def wait(self):
        return super().wait() or 0

    def send_signal(self, number):
        with suppress(psutil.NoSuchProcess):
            super().send_signal(number)


def _import_all():
    os.environ["JPY_PARENT_PID"] = str(os.getpid())  # ipykernel reads it at import, and ends with us
    os.environ["OPENAI_BASE_URL"] = "set"  # or `prepare` would leave out the model's client
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    for name in MODULES:
        import_module(name)
    import_module("agentnb.notebook.preload").prepare(is_busy=lambda: False)
    import_module("agentnb.settings").AgentNB.clear_instance()
    gc.freeze()


def _serve():
    """Returns only in a fork, which is by then set up as a new process would be."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, streams, *_ = socket.recv_fds(requests, 2**20, 3)
        if not request:
            sys.exit()
        answer = socket.socket(fileno=streams.pop())
        if is_kernel := not os.fork():
            for number, stream in enumerate(streams, start=1):
                os.dup2(stream, number)
        for stream in streams:
            os.close(stream)
        if is_kernel:
            break
        answer.close()
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sys.argv, env, cwd = json.loads(request)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    import_module("numpy.random").seed()
    with requests, answer:
        answer.send(b"%d" % os.getpid())


if __name__ == "__main__":
    del sys.path[0]
    _import_all()
    _serve()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
