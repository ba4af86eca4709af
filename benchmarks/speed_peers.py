"""Other sandboxes, and a look, running a script on the image that agentnb builds. Each gets its own process.

Of smolagents' executors, `DockerExecutor` is the one to compare. `LocalPythonExecutor` runs in the caller's
process, which is no sandbox, and the others run in somebody's cloud.
"""

import io
import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import median

import docker

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "speed"
PEERS = ("llm-sandbox[docker]==0.3.46", "smolagents[docker]==1.26.0")
GATEWAY = ("jupyter_kernel_gateway", "ipykernel")  # what smolagents runs in its container
OURS = ("container", "look")  # which need nothing installed


class NotRun(Exception):
    pass


def _call(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise NotRun((done.stderr.strip() or "it failed").splitlines()[-1][:200].replace("|", "/"))
    return done.stdout


def _once(name, make):
    if not (done := CACHE / f"{name}.done").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        make()
        done.touch()


@cache
def _image(with_gateway):
    from tests.sandbox import rig

    for part in ("base", "wheels"):
        _call("scripts/sandbox-fixtures.sh", part)
    with closing(docker.from_env(timeout=600)) as client:
        image = rig.built_image(client)
        if not with_gateway:
            return image
        if not client.api.images(tag := image.replace("agentnb-sandbox", "agentnb-bench")):
            download = ("download", "--only-binary=:all:", "--python-version=3.11", f"--dest={CACHE}/wheels")
            _once("wheels", lambda: _call(sys.executable, "-m", "pip", *download, *GATEWAY))
            with rig.serving(rig.FileServer(CACHE / "wheels")) as address:
                install = f"pip install --no-index --find-links http://{address}/ {' '.join(GATEWAY)}"
                dockerfile = io.BytesIO(f"FROM {image}\nRUN {install}".encode())
                client.images.build(fileobj=dockerfile, tag=tag, network_mode="host", forcerm=True)
        return tag


def _python_with_peers():
    def install():
        _call(sys.executable, "-m", "venv", "--without-pip", CACHE / "peers")
        _call(sys.executable, "-m", "pip", "--python", python, "install", *PEERS)

    python = CACHE / "peers/bin/python"
    _once("peers", install)
    return python


def measure(peer, script):
    """Its median time, and its version in brackets."""
    try:
        image = _image(with_gateway=peer in ("smolagents", "look"))
    except docker.errors.DockerException as error:
        raise NotRun(f"Docker: {type(error).__name__}") from None
    python = sys.executable if peer in OURS else _python_with_peers()
    return json.loads(_call(python, __file__, peer, image, script).splitlines()[-1])


def _container(image, stack):
    client = docker.from_env()
    return lambda script: client.containers.run(
        image, ["python3", "-c", script], network_mode="none", remove=True
    ).decode()


def _llm_sandbox(image, stack):
    from llm_sandbox import SandboxSession

    options = {"keep_template": True, "skip_environment_setup": True}
    container = {"network_mode": "none", "command": "sleep infinity", "stop_signal": "SIGKILL"}
    session = SandboxSession(image=image, runtime_configs=container, **options)
    stack.enter_context(session)
    return lambda script: session.run(script).stdout


class _NoPorts(dict):
    """smolagents always publishes a port, which needs a bridge. Here it listens on the host's loopback."""

    def __setitem__(self, key, value):
        pass


def _smolagents(image, stack):
    from smolagents import AgentLogger, DockerExecutor, LogLevel

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    gateway = ["jupyter", "kernelgateway", "--ip=127.0.0.1", f"--port={port}"]
    container = {"network_mode": "host", "ports": _NoPorts(), "command": gateway}
    options = {"image_name": image, "build_new_image": False, "container_run_kwargs": container}
    executor = DockerExecutor([], AgentLogger(LogLevel.OFF), port=port, **options)
    stack.callback(executor.cleanup)
    return lambda script: executor(script).logs


def _look(image, stack):
    from agentnb.cell.task import Task
    from agentnb.sandbox.client import open_sandbox
    from agentnb.sandbox.uploads import Uploads
    from agentnb.settings import Settings
    from agentnb.state import Budget
    from agentnb.workspace.scratchpad import Scratchpad

    settings = Settings(sandbox="docker", image=image)
    sandbox = stack.enter_context(open_sandbox(settings, Budget(settings), lambda _: None, Uploads()))
    scratchpad = stack.enter_context(closing(Scratchpad(Task(""), sandbox, settings)))
    return lambda script: scratchpad.run(script).output


def _time(peer, image, script):
    start, repeats = {
        "container": (_container, 7),
        "llm-sandbox": (_llm_sandbox, 9),
        "smolagents": (_smolagents, 40),
        "look": (_look, 40),
    }[peer]
    times = []
    with ExitStack() as stack:
        run = start(image, stack)
        for _ in range(1 + repeats):
            started = time.perf_counter()
            printed = run(f"{script}\nprint('passed')")
            times.append(time.perf_counter() - started)
            if "passed" not in printed:
                sys.exit(f"it did not pass the checks: {printed!r}")
    return median(times[1:]), "" if peer in OURS else f" ({metadata.version(peer)})"


if __name__ == "__main__":
    print(json.dumps(_time(*sys.argv[1:])))
