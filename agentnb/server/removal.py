"""End a sandbox without its kernel's help, once it is known to be that kernel's."""

import os
import socket
from contextlib import closing, suppress

import psutil

from agentnb.protocol import landlock
from agentnb.sandbox.backends.docker import KERNEL_LABEL
from agentnb.sandbox.backends.kubernetes import remove_pod
from agentnb.sandbox.status_file import SavedStatus


def remove(kernel: str, saved: SavedStatus) -> None:
    """Block until the sandbox is removed. Raise OSError if it may still be running."""
    if saved.status.backend.startswith("docker"):
        _remove_container(kernel, saved)
    elif saved.status.backend.startswith("kubernetes"):
        remove_pod(kernel, saved.status.handle)
    elif saved.status.handle.isdecimal() and saved.host == socket.gethostname():
        _end_process(saved)


def _remove_container(kernel: str, saved: SavedStatus) -> None:
    if not saved.status.handle:
        return
    import docker

    environment = os.environ | ({"DOCKER_HOST": saved.engine} if saved.engine else {})
    try:
        with closing(docker.from_env(environment=environment, timeout=20)) as client:
            own = {"id": saved.status.handle, "label": f"{KERNEL_LABEL}={kernel}"}
            for container in client.api.containers(all=True, filters=own):
                try:
                    client.api.remove_container(container["Id"], force=True, v=True)
                except docker.errors.APIError as error:
                    if error.status_code not in (404, 409):  # gone, or going
                        raise
    except docker.errors.DockerException as error:
        raise OSError(error) from None


def _end_process(saved: SavedStatus) -> None:
    try:
        outer = psutil.Process(int(saved.status.handle))
        # A process that took the pid over is younger than the status file.
        if outer.create_time() > saved.written + 1:
            return
        if landlock.ARGUMENT in outer.cmdline():
            outer.terminate()  # the watchdog, which then ends the rest and removes the scratch folder
            outer.resume()
        elif outer.name() == "bwrap":
            for process in (*outer.children(), outer):  # its child is PID 1, which takes the rest along
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    except psutil.NoSuchProcess:
        pass
    except psutil.AccessDenied as error:
        raise OSError(error) from None
