"""A pod runs this file before boot.py, to give the guest a stdin and stdout that the node does not log.

A node copies all that a container prints into its log files, and nothing that an `exec` prints. But the
guest must be process 1, and alone in its container. So the kernel opens an `exec` in a second container,
which passes its pipes to the guest over a socket of the pod's own network. No byte is copied on the way.

Usage: `guest FOLDERS COMMAND...`, `wait` (the second container's process 1), or `lend` (the `exec`).
"""

import json
import os
import re
import socket
import sys
import time
from contextlib import suppress

ADDRESS = "\0agentnb"
WAIT_SECONDS = 120  # after which the kernel that asked for this pod is taken to be gone


def become_guest(scratch: list[str], command: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(ADDRESS)
        listener.listen()
        listener.settimeout(WAIT_SECONDS)
        try:
            connections = [listener.accept()[0] for _ in ("wait", "lend")]
        except TimeoutError:
            return
    for connection in connections:
        for number, pipe in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(pipe, number)
            os.close(pipe)
        connection.set_inheritable(True)  # it closes when the guest ends, and so ends the other container
    if others := writable_mounts() - {*scratch, "/dev/mqueue"}:
        sys.exit(
            f"code could keep data in {', '.join(sorted(others))}. "
            "The image must have no VOLUME that all can write, and a /root that only root can enter"
        )
    # The kubelet names the API server, whatever `enableServiceLinks` says.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    os.execvpe(command[0], command, variables)


def writable_mounts() -> set[str]:
    with open("/proc/self/mounts", "rb") as table:
        escaped = [line.split()[1] for line in table]
    paths = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path) for path in escaped)
    return {
        os.fsdecode(path)
        for path in paths
        if os.access(path, os.W_OK) and (os.path.isdir(path) or os.path.isfile(path))
    }


def stay_with_guest(pipes: list[int]) -> None:
    give_up = time.monotonic() + WAIT_SECONDS
    with socket.socket(socket.AF_UNIX) as guest, suppress(ConnectionError):
        while guest.connect_ex(ADDRESS):
            if time.monotonic() > give_up:
                return
            time.sleep(0.02)
        socket.send_fds(guest, [b"."], pipes)
        guest.recv(1)


if __name__ == "__main__":
    if sys.argv[1] == "guest":
        become_guest(json.loads(sys.argv[2]), sys.argv[3:])
    else:
        stay_with_guest([0, 1, 2] if sys.argv[1] == "lend" else [])
