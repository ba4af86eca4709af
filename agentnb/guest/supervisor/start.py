"""Set up the isolation, before any library is imported and can start a thread, then run the supervisor."""

import json
import os
import resource
import socket
import sys

from agentnb import linux
from agentnb.gc_pause import gc_paused
from agentnb.guest.landlock import domain
from agentnb.guest.supervisor import cores, no_sockets
from agentnb.guest.supervisor.isolation import Isolation
from agentnb.guest.supervisor.namespace import Namespace
from agentnb.protocol import landlock


def start(
    idle: float,
    folders: list[str],
    process_limit: int | None,
    denies_sockets: bool,
    handover: int | str | None,
) -> None:
    files = _connect(handover)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536),) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if process_limit:
        resource.setrlimit(resource.RLIMIT_NPROC, (process_limit,) * 2)
    cores.limit_to(int(os.environ["OMP_NUM_THREADS"]))
    isolation: Isolation
    if landlock.ARGUMENT in sys.argv:
        isolation = domain.enter(landlock.Policy(**json.loads(sys.argv.pop())))
        sys.argv.pop()
    else:
        isolation = Namespace(folders, denies_sockets)
    linux.set_dumpable(False)
    if isolation.denies_sockets:
        no_sockets.deny()

    with gc_paused():
        from agentnb.guest.supervisor.main import supervise

    supervise(isolation, idle, files)


def _connect(address: int | str | None) -> socket.socket | None:
    """Return the socket by which the kernel hands over memory files: one that it passed, or one at a path."""
    if not isinstance(address, str):
        return socket.socket(fileno=address) if address else None
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    return None if connection.connect_ex(address) else connection  # SELinux or gVisor may refuse
