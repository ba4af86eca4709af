"""Engines and clients that are not set up as the usual Docker is."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PureWindowsPath, WindowsPath

import docker
import pytest

from agentnb import AgentError
from agentnb.sandbox import session
from agentnb.sandbox.backends import images
from agentnb.values.packing.pack import library_folders
from tests.conftest import lacks
from tests.sandbox import rig
from tests.sandbox.test_isolation import WRITABLE

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("light_start")]
DOCKERD = (
    "--data-root {folder}/snap/docker --exec-root {folder}/exec --pidfile {folder}/pid -H {host} "
    "--config-file {folder}/daemon.json --bridge=none --iptables=false --shutdown-timeout=1"
)


@contextmanager
def private_engine(program, options, hidden):
    """Yields DOCKER_HOST. The engine has a network of its own, and sees the `hidden` folders empty."""
    if os.getuid() or not shutil.which(program):
        lacks(f"This starts {program}, as root.")
    # Not tmp_path, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="engine") as folder:
        Path(folder, "daemon.json").write_text("{}")
        # Podman's own defaults can be above what this machine allows.
        Path(folder, "conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]'
        )
        host, hiding = f"unix://{folder}/socket", "".join(f"mount -t tmpfs tmpfs '{p}' && " for p in hidden)
        script = f"{hiding}exec {program} {options.format(folder=folder, host=host)}"

        def answers():
            with suppress(docker.errors.DockerException), closing(docker.DockerClient(host)) as client:
                return client.ping()

        with subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script],
            env=os.environ | {"CONTAINERS_CONF": f"{folder}/conf"},
            stderr=subprocess.DEVNULL,
        ) as engine:
            try:
                assert rig.eventually(answers, seconds=60)
                yield host
                session.current().stop()
                with closing(docker.DockerClient(host)) as client:
                    assert rig.eventually(lambda: not client.api.containers(all=True))
            finally:
                engine.terminate()


@pytest.fixture(scope="module")
def podman_host():
    options = (
        "--root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --network-config-dir {folder}/net "
        "--runtime runc "  # crun refuses a machine that has both versions of cgroups
        "--cgroup-manager cgroupfs --events-backend none system service --time 0 {host}"
    )
    with private_engine("podman", options, hidden=["/run", "/var/lib", "/dev/shm"]) as host:
        yield host


@pytest.fixture
def podman(podman_host, any_box, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", podman_host)
    monkeypatch.setenv("AGENTNB_SANDBOX", "docker")
    return any_box


def test_under_podman_only_scratch_space_is_writable(podman):
    assert set(podman.value(f"{WRITABLE}\nresult = writable")) - {"/dev/mqueue"} == {"/tmp", "/dev/shm"}


def test_under_podman_a_granted_folder_holds_only_the_grant(podman):
    if not (zone := Path("/usr/share/zoneinfo/Europe/Paris")).exists():
        lacks(f"This needs {zone}.")
    assert podman.value(f"import os\nresult = os.listdir('{zone.parent}')", files=zone) == ["Paris"]


def test_under_podman_the_sandbox_ends_with_a_killed_kernel(podman, podman_host):
    podman.model.says("result = 1")
    script = """
import agentnb, os
assert agentnb.solve("Go.", "assert result", audit=False).status == "passed"
print(agentnb.sandbox.session.current().status().handle, flush=True)
os.kill(os.getpid(), 9)
"""
    handle = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True).stdout.strip()
    assert len(handle) == 64
    with closing(docker.DockerClient(podman_host)) as client:
        assert rig.eventually(lambda: handle not in [found["Id"] for found in client.api.containers()], 10)


def test_auto_moves_on_from_an_engine_that_cannot_see_the_kernels_libraries(any_box, bubblewrap, monkeypatch):
    """A snap's engine has a file system of its own."""
    hidden = ["/run", *(folder.parent for folder in library_folders())]
    with private_engine("dockerd", DOCKERD, hidden) as host:
        monkeypatch.setenv("DOCKER_HOST", host)
        with pytest.raises(AgentError, match=r"cannot mount .*source path does not exist.*\n.*`base_image`"):
            any_box.solve("result = 1", sandbox="docker")
        assert any_box.value("result = 1") == 1
        assert session.current().status().backend == "bubblewrap"


# Sysbox, the runtime of Docker Desktop's Enhanced Container Isolation, refuses the host's network like this.
ISOLATING_RUNTIME = """#!/bin/sh
for word; do
    [ "$last" = --bundle ] && grep -qs -e netns/default -f {refused} "$word/config.json" &&
        echo "sysbox containers can't share a network namespace with the host" >&2 && exit 1
    last=$word
done
exec runc "$@"
"""


def test_an_engine_that_forbids_the_hosts_network_builds_on_its_own(remote, tmp_path, monkeypatch):
    (refused := tmp_path / "refused").write_text("")
    (runtime := tmp_path / "runtime").write_text(ISOLATING_RUNTIME.format(refused=refused))
    runtime.chmod(0o755)
    monkeypatch.setattr(images, "_commands", lambda: [["touch", "/built"]])
    options = f"{DOCKERD} --add-runtime isolating={runtime} --default-runtime isolating"
    with private_engine("dockerd", options, ["/run"]) as host, closing(docker.DockerClient(host)) as client:
        client.api.import_image_from_file(str(rig.CACHE / "base.tar"), *rig.BASE.split(":"))
        client.api.remove_image(images.pinned(client, rig.BASE, print))
        refused.write_text("ociVersion")  # and so any container
        with pytest.raises(AgentError, match="could not start a container") as raised:
            images.pinned(client, rig.BASE, print)
    assert "package index" not in str(raised.value)


@pytest.mark.filterwarnings("ignore:docker-credential-absent")
def test_a_missing_credential_helper_blocks_neither_a_build_nor_a_pull(remote, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "absent"}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setattr(images, "LIBRARIES", ["tzdata"])
    registry = rig.FileServer(tmp_path)
    with closing(docker.DockerClient(remote)) as client, rig.wheels(), rig.serving(registry) as address:
        client.api.remove_image(images.pinned(client, rig.BASE, print))
        with pytest.raises(AgentError, match="cannot be pulled"):
            images.obtain(client, f"{address}/none:1", print)
    assert "/v2/" in registry.asked


def test_ssh_without_paramiko_says_what_to_install():
    script = """
import sys
sys.modules["paramiko"] = None
from agentnb.sandbox.backends.docker import Docker
Docker()
"""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        variables = os.environ | {"DOCKER_HOST": f"ssh://127.0.0.1:{unused.getsockname()[1]}"}
        done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert "Run `pip install paramiko`" in done.stderr


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="a pure path can no longer be turned into one")
def test_a_windows_path_opens_the_granted_file(model, any_box, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in.txt").write_text("found")
    path = PureWindowsPath(r"data\in.txt")
    path.__class__ = WindowsPath  # Linux refuses to construct one
    assert any_box.value("result = given[0].read_text()", inputs={"given": [path]}, files="data") == "found"
