import os
import shutil
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import docker
import psutil
import pytest

from agentnb.sandbox import session
from tests.kernels import Kernel
from tests.sandbox import cluster
from tests.sandbox.rig import IDENTITY, eventually

pytestmark = pytest.mark.usefixtures("light_start")

CELL = "%%agent --no-audit --no-replay -n 1\nMake `result` from `mine`.\n---\nassert result == mine"
HANDLE = "__import__('agentnb.sandbox.session').sandbox.session.current().status().handle"
FORK = """
import os, time
if not (worker := os.fork()):
    os.setsid()
    time.sleep(120)
    os._exit(0)
"""


class Watched:
    """A sandbox as seen from outside."""

    def __init__(self, handle):
        if "/" in handle:  # a pod, whose guest is then watched as any process
            handle = str(cluster.running().processes(handle)[0].pid)
        self._container = None if handle.isdigit() else handle
        self._top = psutil.Process(self._inspect()["State"]["Pid"] if self._container else int(handle))
        self._processes = [self._top, *self._top.children(recursive=True)]

    def _inspect(self):
        with closing(docker.from_env()) as client, suppress(docker.errors.NotFound):
            return client.api.inspect_container(self._container)

    def runs(self, program):
        """Those found also count towards `gone`."""
        with suppress(psutil.NoSuchProcess):
            found = [child for child in self._top.children(recursive=True) if child.name() == program]
            self._processes += found
            return bool(found)

    def remove(self):
        if self._container:
            with closing(docker.from_env()) as client:
                client.api.remove_container(self._container, force=True)
        else:
            next(process for process in self._processes if process.name() != "bwrap").kill()

    def gone(self):
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    return False
        return not (self._container and self._inspect())


def started_kernel(folder, mine=1):
    kernel = Kernel(folder)
    kernel.ok(f"%load_ext agentnb\nmine = {mine}")
    return closing(kernel)


@pytest.fixture
def kernels(box, tmp_path):
    with ExitStack() as stack:
        yield [stack.enter_context(started_kernel(tmp_path, mine)) for mine in range(8)]


@pytest.mark.parametrize(
    "ending", ["shutdown", pytest.param("restart", marks=pytest.mark.one_backend), "SIGKILL while busy"]
)
def test_the_sandbox_ends_with_its_kernel_though_a_forked_worker_lives_on(box, tmp_path, ending):
    with started_kernel(tmp_path) as kernel:
        box.model.says("result = mine")
        kernel.ok(CELL)
        sandbox = Watched(kernel.value(HANDLE).strip("'"))
        kernel.ok(FORK)
        worker = psutil.Process(int(kernel.value("worker")))
        try:
            if ending == "shutdown":
                kernel.manager.shutdown_kernel()
            elif ending == "restart":
                kernel.manager.restart_kernel()
            else:
                box.model.says("import os\nos.system('sleep 50')")
                kernel.send(CELL)
                assert eventually(lambda: sandbox.runs("sleep"))
                os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
            assert eventually(sandbox.gone, seconds=5)
            assert worker.is_running()
        finally:
            worker.kill()


def test_an_interrupt_stops_the_code_and_the_next_cell_works(box, kernel):
    kernel.ok("mine = 1")
    box.model.says("result = mine")
    kernel.ok(CELL)
    sandbox = Watched(kernel.value(HANDLE).strip("'"))
    box.model.says("import os\nos.system('sleep 50')")
    request = kernel.send(CELL)
    assert eventually(lambda: sandbox.runs("sleep"))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).run.status == "interrupted"
    assert eventually(sandbox.gone)
    box.model.says("result = mine")
    kernel.ok(CELL)


def test_a_sandbox_removed_between_runs_is_replaced(box):
    box.value("result = 1")
    Watched(removed := box.handle).remove()
    assert box.value("result = given", inputs={"given": 2}) == 2
    assert box.handle != removed


def stuck_attempt(box, pool):
    """The future result of code that sleeps in the present sandbox, and makes 2 in any other."""
    first = box.value(f"result = {IDENTITY}")
    sandbox = Watched(box.handle)
    code = f"import os\nif {IDENTITY} == first:\n    os.system('sleep 100')\nresult = 2"
    result = pool.submit(box.value, code, inputs={"first": first})
    assert eventually(lambda: sandbox.runs("sleep"))
    return result, sandbox


def test_a_sandbox_removed_during_an_attempt_costs_no_attempt(box):
    with ThreadPoolExecutor() as pool:
        result, sandbox = stuck_attempt(box, pool)
        sandbox.remove()
        assert result.result() == 2
    assert len(box.model.requests) == 1


@pytest.mark.one_backend
def test_an_idle_sandbox_stops_and_the_next_run_starts_another(box):
    box.value("import time\ntime.sleep(1.2)\nresult = 1", idle=1)
    assert eventually(Watched(box.handle).gone)
    assert eventually(lambda: session.current().status().state == "stopped")
    assert box.value("result = 2") == 2


@pytest.mark.one_backend
def test_eight_kernels_do_not_disturb_each_other(box, backend, kernels):
    box.model.says(
        "import os, tempfile, time\nos.chdir(tempfile.gettempdir())\n"
        "open(f'{mine}.mark', 'w').close()\ntime.sleep(2)\n"
        "(result,) = [int(name[0]) for name in os.listdir() if name.endswith('.mark')]"
    )
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda kernel: kernel.ok(CELL), kernels))
    assert [int(kernel.value("result")) for kernel in kernels] == list(range(8))
    handles = {kernel.value(HANDLE).strip("'") for kernel in kernels}
    assert len(handles) == 8
    assert {handle.isdigit() for handle in handles} == {
        backend.get("AGENTNB_SANDBOX") in ("bubblewrap", "landlock")
    }


@pytest.mark.one_backend
def test_many_attempts_leave_no_descriptor_or_thread_behind(box):
    def held():
        return psutil.Process().num_fds() + threading.active_count()

    count = "import os\nresult = len(os.listdir('/proc/self/fd')), max(map(int, os.listdir('/proc/self/fd')))"
    first, before = box.value(count), held()
    for number in range(20):
        box.value("1 / 0", "result = given", inputs={"given": number})
    assert box.value(count) == first
    assert eventually(lambda: held() <= before + 2)


@contextmanager
def private_engine(folder):
    """In a network namespace of its own, so that it touches no other engine's bridge."""
    (folder / "daemon.json").write_text("{}")
    namespace = folder.name.replace("_", "0")  # containerd refuses some names with underscores
    options = [
        *(f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"),
        *(f"--config-file={folder}/daemon.json", f"--host=unix://{folder}/socket", "--bridge=none"),
        *("--iptables=false", f"--containerd-namespace={namespace}", "--shutdown-timeout=1"),
    ]

    def answers():
        with suppress(docker.errors.DockerException), closing(docker.from_env()) as client:
            return client.ping()

    with subprocess.Popen(
        ["unshare", "--net", "--mount", "dockerd", *options], stderr=subprocess.DEVNULL
    ) as engine:
        try:
            assert eventually(answers, seconds=60)
            yield
        finally:
            engine.terminate()


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("dockerd"), reason="starts an engine, as root")
def test_an_engine_restarted_during_an_attempt_costs_no_attempt(any_box, engine, monkeypatch):
    monkeypatch.setattr("agentnb.sandbox.backends.docker.RESTART_SECONDS", 120)
    monkeypatch.setenv("AGENTNB_SANDBOX", "docker")
    # Not tmp_path, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="engine") as folder, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/socket")
        with private_engine(Path(folder)):
            result, _ = stuck_attempt(any_box, pool)
        with private_engine(Path(folder)):
            assert result.result() == 2
    assert len(any_box.model.requests) == 1
