"""A stock Docker container with this checkout and its Python, for tests that must not run outside one."""

import os
import sys
from contextlib import closing
from pathlib import Path

import docker
from docker.types import Mount

from agentnb.sandbox.backends import images
from agentnb.sandbox.backends.interface import SandboxSpec
from agentnb.sandbox.backends.mounts import kernel_environment
from tests.sandbox.rig import ROOT

MARK = "TEST_IN_CONTAINER"
INSIDE = MARK in os.environ and Path("/.dockerenv").exists()


def run_pytest(*arguments, user="1000:1000", variables=None):
    """Return the exit code and the output. It has Docker's defaults, but no network."""
    environment = kernel_environment(SandboxSpec(0, 1, 0, 0, 0))
    paths = {*environment.mounts, str(ROOT), sys.prefix, sys.base_prefix, "/etc/ssl/openssl.cnf"}
    paths |= {"/usr/sbin", "/usr/share/mysql", "/usr/share/mariadb"}  # for a MariaDB of its own
    paths = {path for path in paths if not any(str(parent) in paths for parent in Path(path).parents)}
    # The checkout's own folder may be closed to other users, so its entries are mounted one by one.
    paths = paths - {str(ROOT)} | {str(entry) for entry in ROOT.iterdir()}
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp=/tmp/pytest"]
    with closing(docker.from_env(timeout=900)) as client:
        container = client.containers.create(
            images.empty(client, environment.links),
            [sys.executable, "-m", "pytest", *options, *arguments],
            user=user,
            working_dir=str(ROOT),
            environment={
                **{MARK: "1", "TEST_BACKENDS": "landlock", "PYTHONPATH": str(ROOT), "HOME": "/home"},
                **{"USER": "jovyan", "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"},
                "TEST_ALL": os.environ.get("TEST_ALL", ""),
                **(variables or {}),
            },
            mounts=[Mount(path, path, "bind", read_only=True) for path in paths if os.path.exists(path)],
            tmpfs=dict.fromkeys(("/tmp", "/home"), f"exec,mode=1777,uid={user.partition(':')[0]}"),
            network_mode="none",
            pids_limit=2000,
            mem_limit="4g",
            init=False,
        )
        try:
            container.start()
            return container.wait(timeout=900)["StatusCode"], container.logs().decode()
        finally:
            container.remove(force=True)
