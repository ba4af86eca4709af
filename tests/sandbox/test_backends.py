import io
import json
import os
import platform
import re
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from types import ModuleType

import docker
import numpy as np
import polars
import pytest

from agentnb import AgentError, doctor
from agentnb.sandbox import session
from agentnb.sandbox.backends import docker as docker_backend
from agentnb.sandbox.backends import images, landlock, mounts, pip_config
from agentnb.settings import Settings
from agentnb.values.packing.pack import library_folders
from tests.sandbox import rig


@pytest.fixture
def client(remote, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", remote)
    with closing(docker.from_env(timeout=600)) as client:
        yield client


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    """DOCKER_HOST names a socket that is not there, and PATH an empty folder. Linux has no Landlock."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(landlock, "_CREATE_RULESET", 9999)  # a call that Linux lacks
    session.current().stop()


def refusal(box, **settings):
    with pytest.raises(AgentError) as raised:
        box.solve("result = 1", **settings)
    return str(raised.value)


def install(folder, name, script=""):
    (folder / name).write_text(f"#!/bin/sh\n{script}")
    (folder / name).chmod(0o755)


def test_with_no_back_end_nothing_runs_and_the_model_is_not_called(any_box, no_engine, tmp_path):
    message = refusal(any_box)
    assert "never runs without one" in message
    assert f"Docker is not running at unix://{tmp_path}/none.sock" in message
    assert "apt install bubblewrap" in message
    assert "Landlock needs Linux 5.13" in message
    assert not any_box.model.requests


def test_a_missing_docker_is_told_from_a_stopped_one(any_box, no_engine, tmp_path, monkeypatch):
    nowhere = os.environ["DOCKER_HOST"]
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setattr(docker, "from_env", lambda **_: docker.DockerClient(nowhere))  # not this machine's
    assert "Docker is not installed" in refusal(any_box, sandbox="docker")
    install(tmp_path, "docker")
    assert "systemctl start docker" in refusal(any_box, sandbox="docker")


def test_a_denied_socket_says_which_group_to_join(tmp_path):
    script = """
import os, docker
from agentnb.sandbox.backends.docker import Docker
if not os.getuid():
    os.setuid(65534)
try:
    Docker()
except Exception as error:
    print(error)
"""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("s")
        os.chmod("s", 0)
        variables = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/s", "PYTHONPATH": str(rig.ROOT)}
        said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert "Join the `docker` group" in said


def test_a_denied_bubblewrap_is_quoted(any_box, no_engine, tmp_path):
    install(tmp_path, "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    message = refusal(any_box, sandbox="bubblewrap")
    assert "denied (bwrap: setting up uid map" in message
    assert "user namespaces" in message


def test_auto_takes_bubblewrap_when_there_is_no_engine(any_box, tmp_path, monkeypatch, bubblewrap):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert any_box.value("result = 1") == 1
    assert "bubblewrap, idle" in doctor.status(Settings.load())


@pytest.fixture
def refused_mounts(engine, monkeypatch):
    """The engine answers, and then refuses a mount, as a confined one does."""
    working = docker_backend.kernel_environment
    monkeypatch.setattr(
        docker_backend, "kernel_environment", lambda spec: replace(working(spec), mounts={"/x": "/not/there"})
    )
    session.current().stop()
    yield
    session.current().stop()


def test_auto_moves_on_from_an_engine_that_cannot_start_it(any_box, refused_mounts, bubblewrap):
    assert any_box.value("result = 1") == 1
    assert len(any_box.model.requests) == 1
    assert re.search(r"bubblewrap, idle\s+Passed over: Docker .*/not/there", doctor.status(Settings.load()))
    assert "/not/there" in refusal(any_box, sandbox="docker")


def test_if_none_starts_each_says_why(any_box, refused_mounts, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(landlock, "_CREATE_RULESET", 9999)
    assert re.search(r"(?s)/not/there.*apt install bubblewrap.*Landlock needs", refusal(any_box))


@pytest.mark.parametrize(
    ("stderr", "apparmor", "remedy"),
    [
        ("Unknown option --size", "0", "conda install"),
        ("Cannot mount proc on /newroot/proc: Operation not permitted", "0", "--sandbox landlock"),
        ("setting up uid map: Permission denied", "1", "apparmor_parser"),
    ],
)
def test_a_denied_bubblewrap_names_its_remedy(
    any_box, no_engine, tmp_path, monkeypatch, stderr, apparmor, remedy
):
    install(tmp_path, "bwrap", f"echo 'bwrap: {stderr}' >&2; exit 1")
    (tmp_path / "restricted").write_text(apparmor)
    monkeypatch.setattr("agentnb.sandbox.backends.bubblewrap._APPARMOR", tmp_path / "restricted")
    message = refusal(any_box, sandbox="bubblewrap")
    assert remedy in message
    assert "sysctl" not in message


def test_packages_that_uv_linked_from_its_cache_can_be_imported(any_box, bubblewrap, tmp_path, monkeypatch):
    for name, text in {"linked/__init__.py": "answer = 42", "linked-1.dist-info/METADATA": ""}.items():
        cached, installed = tmp_path / "uv/archive-v0/Ab1" / name, tmp_path / "site-packages" / name
        for path in (cached, installed):
            path.parent.mkdir(parents=True)
        cached.write_text(text)
        installed.symlink_to(cached)
    monkeypatch.setattr(mounts, "library_folders", lambda: (*library_folders(), tmp_path / "site-packages"))
    assert any_box.value("from linked import answer as result", sandbox="bubblewrap", fresh=True) == 42


@pytest.mark.parametrize("name", ["bubblewrap", "landlock"])
def test_only_an_engine_takes_an_image(any_box, name):
    assert "cannot run an image" in refusal(any_box, sandbox=name, image="mine")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the call's number is this machine's")
def test_bubblewrap_denies_key_rings(any_box, bubblewrap):
    own_ring = "ctypes.CDLL(None, use_errno=True).syscall(250, 0, -2, 1)"
    code = f"import ctypes\nresult = {own_ring}, ctypes.get_errno()"
    assert any_box.value(code, sandbox="bubblewrap") == (-1, 1)


def test_a_remote_engine_gets_no_mount_and_every_cap(any_box, client):
    any_box.value("result = 1", base_image=rig.BASE, cpus=1)
    container = client.api.inspect_container(any_box.handle)
    caps = container["HostConfig"]
    assert container["Mounts"] == []
    assert (caps["NetworkMode"], caps["CapDrop"], caps["ReadonlyRootfs"]) == ("none", ["ALL"], True)
    assert caps["CpuQuota"] == caps["CpuPeriod"]
    assert 2 * 2**30 < caps["Memory"] == caps["MemorySwap"] < 4 * 2**30
    assert caps["PidsLimit"] == 256


def test_an_image_is_built_once_with_progress_shown(client, monkeypatch):
    monkeypatch.setattr(images, "LIBRARIES", ["cloudpickle"])
    first, second = [], []
    with rig.wheels():
        tag = images.pinned(client, rig.BASE, first.append)
    try:
        assert images.pinned(client, rig.BASE, second.append) == tag
    finally:
        client.api.remove_image(tag)
    assert any("Successfully installed cloudpickle" in line for line in first)
    assert not second


def test_a_built_image_gets_what_is_imported_from_the_configured_index_and_keeps_no_password(
    any_box, client, tmp_path, monkeypatch
):
    rig.publish(tmp_path, "markdown-it-py", "mdurl")
    for name in pip_config.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    notebook = ModuleType("__main__")
    vars(notebook).update(get_ipython=None, md=import_module("markdown_it"), xx=import_module("xxhash"))
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    monkeypatch.setattr(images, "failures", {})
    with rig.serving(rig.FileServer(tmp_path, login="ada:hunter2pw")) as address:
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = http://ada:hunter2pw@{address}/simple")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        code = "import markdown_it, os\nresult = markdown_it.__version__, str(os.environ)"
        version, environment = any_box.value(code, base_image=rig.BASE)
        run = any_box.solve("import xxhash", "result = 1", base_image=rig.BASE)
    image = client.api.inspect_container(any_box.handle)["Image"]
    kept = json.dumps([client.api.history(image), client.api.inspect_image(image)])
    session.current().stop()
    assert rig.eventually(lambda: not client.api.containers(all=True, filters={"ancestor": image}))
    client.api.remove_image(image, force=True)
    assert version == notebook.md.__version__
    assert (run.stop, len(run.attempts)) == ("withheld", 1)
    assert "No matching distribution found for xxhash" in run.reason
    assert "hunter2pw" not in kept + environment + run.reason


def test_a_failed_build_says_why(any_box, client, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "LIBRARIES", ["narwhals"])
    with rig.wheels(tmp_path):
        message = refusal(any_box, base_image=rig.BASE)
    assert "No matching distribution found for narwhals" in message


def test_a_users_image_is_told_what_it_lacks(any_box, client):
    assert "lacks pytest, cloudpickle, narwhals, numpy, pyarrow" in refusal(any_box, image=rig.BASE)
    assert "lacks python3" in refusal(any_box, image=images.empty(client, {"/bin": "usr/bin"}))


def test_a_users_image_that_differs_is_warned_of_and_its_volumes_are_closed(any_box, client, monkeypatch):
    dockerfile = f"""
FROM {rig.built_image(client)}
RUN rm -r /opt/agentnb/lib/*/site-packages/{polars.__name__} && mkdir -m 777 /data
VOLUME /data
ENTRYPOINT ["false"]
"""
    image, _ = client.images.build(fileobj=io.BytesIO(dockerfile.encode()), network_mode="none", rm=True)
    there = np.__version__
    monkeypatch.setattr(np, "__version__", "99.0")
    run = any_box.solve("import os\nresult = os.access('/data', os.W_OK)", image=image.id)
    assert run.outputs["result"] is False
    (warning,) = [warning.message for warning in run.warnings if warning.kind == "versions"]
    assert f"it has numpy {there}, not 99.0" in warning
    assert "it lacks polars" in warning
