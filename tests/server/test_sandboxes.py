import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import docker
import psutil
import pytest
from jupyter_client import BlockingKernelClient
from jupyter_server.auth import Authorizer

from tests.conftest import require
from tests.kernels import Kernel
from tests.scripted import Reply
from tests.servers import Server, eventually, variables_for

ROUTE = "agentnb/sandboxes"
CELL = "%%agent --no-audit --sandbox {} -o x\nSet `x` to two.\n---\nassert x == 2"
BACKENDS = ["docker", "bubblewrap"]


class ByHeader(Authorizer):
    """Denies the action that a request names."""

    def is_authorized(self, handler, user, action, resource):
        return handler.request.headers.get("Deny") != f"{action} {resource}"


class ServedKernel(Kernel):
    def __init__(self, server):
        self.id = server.request("POST", "api/kernels", {})[1]["id"]
        self.client = BlockingKernelClient(connection_file=str(server.runtime / f"kernel-{self.id}.json"))
        self.client.load_connection_file()
        self.client.start_channels()
        eventually(self._answers)

    def _answers(self):
        with suppress(RuntimeError):
            self.client.wait_for_ready(120)
            return True
        return False


@pytest.fixture(scope="module")
def server(scripted_server, tmp_path_factory):
    """It is not told where Docker is. Only its kernels are."""
    home = tmp_path_factory.mktemp("home")
    variables = variables_for(scripted_server, home) | {
        "PYTHONPATH": str(os.path.dirname(__file__) + "/../..")
    }
    variables["DOCKER_HOST"] = f"unix://{home}/no-engine.sock"
    authorizer = "--ServerApp.authorizer_class=tests.server.test_sandboxes.ByHeader"
    started = Server(home, home, variables, authorizer, app="jupyter_server")
    yield started
    started.close()


@pytest.fixture
def served(server, model):
    kernel = ServedKernel(server)
    engine = os.environ.get("DOCKER_HOST")
    kernel.ok(f"%env DOCKER_HOST={engine}" if engine else "import os; del os.environ['DOCKER_HOST']")
    kernel.ok("%load_ext agentnb")
    model.says("x = 2")
    yield kernel
    kernel.client.stop_channels()
    server.request("DELETE", f"api/kernels/{kernel.id}")


def listed(server):
    return {sandbox.pop("kernel_id"): sandbox for sandbox in server.request("GET", ROUTE)[1]}


class Running:
    """A kernel's sandbox as the engine or the operating system sees it."""

    def __init__(self, kernel, backend):
        require(backend)
        kernel.ok(CELL.format(backend))
        kernel.ok("from agentnb.sandbox.session import current")
        self.handle = kernel.value("current().status().handle").strip("'")
        self.guests = psutil.Process(int(self.handle)).children() if backend == "bubblewrap" else None

    def freeze(self):
        """So that it cannot leave by itself when its stdin closes."""
        if self.guests:
            self.guests[0].suspend()
        else:
            with closing(docker.from_env()) as client:
                client.api.kill(self.handle, "SIGSTOP")

    def gone(self):
        if self.guests:
            with suppress(psutil.NoSuchProcess):
                return self.guests[0].status() == psutil.STATUS_ZOMBIE
            return True
        with closing(docker.from_env()) as client:
            return not client.api.containers(all=True, filters={"id": self.handle})


@pytest.mark.parametrize(
    ("method", "path", "action"), [("GET", ROUTE, "read"), ("DELETE", f"{ROUTE}/a", "write")]
)
def test_requests_without_a_token_or_without_permission_are_refused(server, method, path, action):
    token = {"Authorization": f"token {server.token}"}
    assert server.request(method, path, headers=token)[0] in (200, 404)
    for headers in ({}, {"Authorization": "token wrong"}, token | {"Deny": f"{action} kernels"}):
        assert server.request(method, path, headers=headers)[0] == 403


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sandbox_is_listed_and_stopped_and_the_next_run_starts_another(server, served, backend):
    assert listed(server) == {}
    sandbox = Running(served, backend)
    limits = "60 s, 2 GB, 2 CPUs, no network"
    assert listed(server) == {served.id: {"backend": backend, "state": "idle", "limits": limits}}
    assert server.request("DELETE", f"{ROUTE}/{served.id}")[0] == 204
    assert listed(server) == {}
    eventually(sandbox.gone)
    assert Running(served, backend).handle != sandbox.handle


def test_a_stop_ends_the_run_while_the_model_writes_and_while_code_runs(server, served, model):
    hold = threading.Event()
    writing = Reply("```python\nx = 4711" + " " * 20, hold=hold)
    running = "import time; print(7 * 673, flush=True); time.sleep(600)"
    for reply in (writing, running):
        model.says(reply)
        request = served.send(CELL.format("auto"))
        next(m for m in served.messages(request) if ">4711" in json.dumps(m["content"]))
        eventually(lambda: listed(server).get(served.id, {}).get("state") == "busy")
        assert server.request("DELETE", f"{ROUTE}/{served.id}")[0] == 204
        assert served.finish(request).run.status == "interrupted"
        assert (len(model.requests), listed(server)) == (1, {})
    hold.set()


def test_a_stop_ends_a_run_in_another_thread_and_leaves_the_running_cell_alone(server, served, model):
    model.says("import time; time.sleep(600)")
    request = served.send(
        "import agentnb, concurrent.futures as futures\n"
        "run = futures.ThreadPoolExecutor().submit(agentnb.solve, 'Set `x`.', 'assert x == 2').result()\n"
        "print(run.status)"
    )
    eventually(lambda: model.called.is_set() and listed(server).get(served.id, {}).get("state") == "busy")
    server.request("DELETE", f"{ROUTE}/{served.id}")
    assert served.finish(request).printed.strip() == "interrupted"


def test_another_servers_kernel_is_neither_listed_nor_stopped(server, model, tmp_path):
    model.says("x = 2")
    stranger = Kernel(tmp_path)
    try:
        stranger.ok("%load_ext agentnb")
        # As if it shared this server's folder of connection files, as one user's servers do.
        file = server.runtime / "kernel-stranger.json"
        stranger.ok(f"get_ipython().kernel.parent.connection_file = {str(file)!r}")
        stranger.ok(CELL.format("auto"))
        assert list(server.runtime.glob("agentnb-kernel-stranger.*.json"))
        assert listed(server) == {}
        assert server.request("DELETE", f"{ROUTE}/stranger")[0] == 404
        assert ", idle" in stranger.ok("%agent status").printed
    finally:
        stranger.close()


@pytest.mark.parametrize(("backend", "end"), [("docker", "shutdown"), ("bubblewrap", "crash")])
def test_a_stuck_sandbox_is_removed_once_its_kernel_has_gone(server, served, backend, end):
    sandbox = Running(served, backend)
    assert served.id in listed(server)
    sandbox.freeze()
    if end == "crash":  # the server restarts it under the same id
        os.kill(int(served.value("__import__('os').getpid()")), signal.SIGKILL)
    else:
        server.request("DELETE", f"api/kernels/{served.id}")
    eventually(sandbox.gone)
    eventually(lambda: not list(server.runtime.glob(f"agentnb-kernel-{served.id}*")))
    assert listed(server) == {}


def test_a_frozen_kernels_sandbox_is_stopped_while_the_server_goes_on_answering(server, served):
    sandbox = Running(served, "docker")
    process = psutil.Process(int(served.value("__import__('os').getpid()")))
    process.suspend()
    try:
        with ThreadPoolExecutor() as pool:
            stopping = pool.submit(server.request, "DELETE", f"{ROUTE}/{served.id}")
            eventually(lambda: list(server.runtime.glob("*.stop")))
            assert served.id in listed(server)
            assert stopping.result()[0] == 204
        eventually(sandbox.gone)
    finally:
        process.resume()
