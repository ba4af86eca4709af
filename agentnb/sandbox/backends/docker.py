"""This back end mounts the kernel's environment on a local Linux Docker engine, or else runs an image.

A kernel that is killed between a container's creation and its start leaves it, with the label KERNEL_LABEL.
"""

import atexit
import os
import shutil
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from agentnb.errors import AgentError
from agentnb.protocol.frames import read_exactly
from agentnb.protocol.job import SCRATCH
from agentnb.sandbox.backends import images
from agentnb.sandbox.backends.handover import IN_CONTAINER, Handover, by_path
from agentnb.sandbox.backends.interface import (
    STDERR_KEPT,
    Abilities,
    OnStatus,
    SandboxSpec,
    Stream,
    Unavailable,
)
from agentnb.sandbox.backends.mounts import kernel_environment
from agentnb.sandbox.status import kernel_id

KERNEL_LABEL = "agentnb.kernel"
RESTART_SECONDS = 30
_NOBODY = "65534:65534"
_OUTPUT_HEADER = struct.Struct(">BxxxL")
_STDOUT = 1
_PODMAN_SCRATCH = ("/run", "/var/tmp")  # which it makes writable in a read-only container


class Docker:
    def __init__(self, image: str = "", base_image: str = "") -> None:
        import docker

        try:
            with _as_os_errors():
                self._client = docker.from_env(timeout=60)
                self._info = self._client.info()
        except (docker.errors.DockerException, OSError) as error:
            raise Unavailable(_diagnosis(error)) from None
        if self._info.get("OSType") != "linux":
            raise Unavailable("Docker is set to Windows containers. Switch it to Linux containers.")
        self._image, self._base_image = image, base_image
        # A socket can also lead to a virtual machine, or out of the container that this kernel is in.
        self._mounts = (
            not (image or base_image)
            and sys.platform == "linux"
            and self._client.api.base_url == "http+docker://localhost"
            and self._info.get("Name") == socket.gethostname()
        )
        self.name = "docker" if self._mounts else f"docker ({image or 'built image'})"
        self.abilities = Abilities(
            libraries="kernel" if self._mounts else "image" if image else "built",
            needs_process_limit=not self._info.get("PidsLimit"),  # a rootless engine may have no cgroups
        )

    def start(self, spec: SandboxSpec, progress: OnStatus) -> Stream:
        from docker.errors import DockerException
        from requests.exceptions import ConnectionError as Unreachable

        give_up = time.monotonic() + RESTART_SECONDS
        while True:
            try:
                with _as_os_errors():
                    # A snap, or a kernel with a /tmp of its own, cannot share that socket.
                    if self._mounts:
                        with suppress(DockerException, OSError), by_path() as (handover, path):
                            return self._start(self._options(spec, progress, {IN_CONTAINER: path}), handover)
                    return self._start(self._options(spec, progress, {}))
            except (DockerException, OSError) as error:
                # It answered when this back end was chosen, so silence now is most likely a restart.
                if not isinstance(error, Unreachable | ConnectionError) or time.monotonic() > give_up:
                    raise AgentError(self._failure(error)) from None
            progress("waiting for Docker to come back")
            time.sleep(0.25)

    def _start(self, options: dict[str, Any], handover: Handover | None = None) -> Stream:
        api = self._client.api
        with _exit_lock(os.getpid()):
            container = api.create_container(**options)["Id"]
            try:
                streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                attachment = api.attach_socket(container, params=streams)
                api.start(container)
            except BaseException:
                _remove(api, container)
                raise
        return _Attachment(api, container, attachment, handover)

    def _failure(self, error: Exception) -> str:
        detail = str(getattr(error, "explanation", None) or error)
        if "python3" in detail and "executable file" in detail and "not found" in detail:
            return f"The image {self._image} lacks python3 on its PATH. Add Python 3.11 or later to it."
        if self._mounts and "mount" in detail:
            return (
                f"Docker cannot mount this kernel's Python: {detail}\n"
                "A snap or SELinux can cause that. Set `base_image`, and nothing is mounted."
            )
        return f"Docker could not start the sandbox: {detail}\nRun `agentnb doctor`."

    def _options(self, spec: SandboxSpec, progress: OnStatus, shared: dict[str, str]) -> dict[str, Any]:
        from docker.types import LogConfig, Mount

        user, mounts = _NOBODY, []
        if self._mounts:
            environment = kernel_environment(spec)
            image = images.empty(self._client, environment.links)
            python, variables, masks = environment.python, environment.variables, environment.masks
            mounts = [
                Mount(inside, here, "bind", read_only=True)
                for inside, here in (environment.mounts | shared).items()
            ]
            if os.getuid():  # so that it can read whatever the kernel can, and no more
                user = f"{os.getuid()}:{os.getgid()}"
        elif spec.tools:
            raise AgentError(
                "A sandbox made from an image takes no program from this machine. Put it in `image`."
            )
        else:
            image = self._image or images.pinned(self._client, self._base_image, progress, spec.pins)
            python, variables = "python3", {}
            # An image's volumes would be writable, and outlast an attempt.
            masks = list(images.obtain(self._client, image, progress)["Config"].get("Volumes") or ())
        return {
            "image": image,
            "entrypoint": spec.command(python),
            "environment": spec.variables | variables,
            "user": user,
            "working_dir": "/",
            "hostname": "sandbox",
            "labels": {KERNEL_LABEL: kernel_id()},
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,
            "host_config": self._client.api.create_host_config(
                auto_remove=True,
                init=False,
                network_mode="none",
                ipc_mode="private",
                read_only=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                mem_limit=spec.memory,
                memswap_limit=spec.memory,
                cpu_period=100_000,
                cpu_quota=max(1000, int(spec.cpus * 100_000)),
                pids_limit=2 * spec.processes,  # the supervisor acts first, and can say why
                mounts=mounts,
                tmpfs=self._tmpfs(spec, user, masks, [mount["Target"] for mount in mounts]),
                log_config=LogConfig(type="none"),
            ),
        }

    def _tmpfs(self, spec: SandboxSpec, user: str, masks: list[str], mounts: list[str]) -> dict[str, str]:
        podman = "BuildahVersion" in self._info
        scratch = f"rw,exec,nosuid,nodev,mode=1777,size={spec.scratch}"
        # A folder that exists already passes its mode on, so the user must own it. It must not own one that
        # leads to a mount, or code could swap what is in it.
        owned = [folder for folder in spec.folders if not _leads_to(folder, mounts)]
        owner = "U" if podman else f"uid={user.partition(':')[0]}"
        options = dict.fromkeys(masks, "ro") | dict.fromkeys((*SCRATCH, *spec.folders), scratch)
        options |= dict.fromkeys(owned, f"{scratch},{owner}")
        if not podman:
            return options
        for folder in _PODMAN_SCRATCH:
            options.setdefault(folder, "mode=755" if _leads_to(folder, [*mounts, *options]) else "ro")
        # Podman would fill each with a copy of what it is meant to hide.
        return {folder: f"{words},notmpcopyup" for folder, words in options.items()}


def _leads_to(folder: str, paths: list[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Windows' named pipe and SSH raise errors of their own, which the client does not translate."""
    try:
        yield
    except Exception as error:
        foreign = type(error).__module__.partition(".")[0] in ("pywintypes", "paramiko")
        if foreign or "Can not reuse socket" in str(error):
            raise ConnectionError(str(error)) from None
        raise


@cache
def _exit_lock(pid: int) -> threading.Lock:
    """Return a lock that delays exit, since the engine removes a container only if it has been started."""
    lock = threading.Lock()
    atexit.register(lock.acquire, timeout=10)
    return lock


def _diagnosis(error: Exception) -> str:
    if "Install paramiko" in str(error):
        return "Docker needs paramiko to reach an engine over SSH. Run `pip install paramiko`."
    if (host := os.environ.get("DOCKER_HOST", "")).startswith("ssh://"):
        return f"Docker cannot be reached at {host} ({error}). Check that `ssh` logs in there with no prompt."
    if "Permission denied" in str(error):
        return (
            "Docker denied access to its socket. "
            "Join the `docker` group and log in again, or use rootless Docker."
        )
    if host:
        return f"Docker is not running at {host}. Start it there, or correct DOCKER_HOST."
    if shutil.which("docker") or shutil.which("dockerd"):
        return (
            "Docker is installed but not running. Start Docker Desktop, or run `sudo systemctl start docker`."
        )
    return "Docker is not installed. See https://docs.docker.com/get-docker/."


def _remove(api: Any, container: str) -> None:
    with suppress(OSError), _as_os_errors():  # it may be gone already, or its engine may be
        api.remove_container(container, force=True, v=True)


class _Attachment:
    def __init__(self, api: Any, container: str, attachment: Any, handover: Handover | None) -> None:
        self.handle, self.handover = container, handover
        self._api = api
        self._attachment = attachment  # owns the HTTP response, whose end would close the socket
        self._socket = getattr(attachment, "_sock", attachment)
        self._socket.settimeout(None)
        self._left = 0  # of the current piece of stdout
        self._stderr = b""

    def read(self, size: int) -> bytes:
        while not self._left:
            source, length = _OUTPUT_HEADER.unpack(read_exactly(self._receive, _OUTPUT_HEADER.size))
            if source == _STDOUT:
                self._left = length
            else:
                self._stderr = (self._stderr + read_exactly(self._receive, length))[-STDERR_KEPT:]
        data = self._receive(min(size, self._left))
        self._left -= len(data)
        return data

    def _receive(self, size: int) -> bytes:
        with _as_os_errors():
            if type(self._socket).__name__ != "NpipeSocket":
                return bytes(self._socket.recv(size))
            # Its `recv` is not overlapped, and so goes wrong while another thread writes.
            buffer = memoryview(bytearray(size))
            return bytes(buffer[: self._socket.recv_into(buffer)])

    def write(self, data: bytes | memoryview) -> None:
        with _as_os_errors():
            self._socket.sendall(data)

    def stderr_tail(self) -> str:
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        with suppress(OSError), _as_os_errors():
            self._socket.shutdown(socket.SHUT_RDWR)
        for part in (getattr(self._attachment, "_response", self._attachment), self._socket):
            with suppress(OSError), _as_os_errors():
                part.close()
        threading.Thread(target=_remove, args=(self._api, self.handle), daemon=True).start()

    def close_in_fork(self) -> None:
        with suppress(OSError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._socket.fileno())
