"""Deny sockets, for a sandbox that has no network namespace, and reach the proxy without one."""

import errno
import os
import platform
import socket
import sys
from typing import Any

from agentnb import linux, seccomp
from agentnb.seccomp import Argument, Rule

PROXY_PORT = 3128  # only a name: nothing listens there
_KIND = 0xF  # of a socket's type, the part that is not flags
_RULES = (
    Rule("socket", errno.ENETUNREACH),
    # Not datagrams: one end of such a pair can still send to any socket that has a name.
    Rule("socketpair", None, (Argument(0, socket.AF_UNIX), Argument(1, socket.SOCK_STREAM, _KIND))),
    Rule("socketpair", None, (Argument(0, socket.AF_UNIX), Argument(1, socket.SOCK_SEQPACKET, _KIND))),
    Rule("socketpair bind connect", errno.EPERM),
    Rule("io_uring_setup io_uring_enter io_uring_register", errno.ENOSYS),  # it makes sockets with no call
    seccomp.KEY_RINGS,
)


def deny() -> None:
    if platform.machine() not in seccomp.MACHINES:
        sys.exit(f"it can deny sockets on x86-64 and ARM64 only, and this is {platform.machine()}")
    try:
        linux.filter_calls(seccomp.program(_RULES))
    except OSError as error:
        sys.exit(f"it cannot deny sockets, since seccomp is not available ({error})")


def connect_through(proxy: int) -> None:
    """Make each of Python's TCP sockets one end of a pair, whose other end the proxy holds.

    This is a convenience and no guard: code that goes around it meets the filter.
    """
    create, set_option = socket.socket.__init__, socket.socket.setsockopt
    requests = socket.socket(fileno=proxy)

    def __init__(
        self: socket.socket, family: int = -1, type: int = -1, proto: int = -1, fileno: Any = None
    ) -> None:
        if fileno is None and family in (-1, socket.AF_INET) and type in (-1, socket.SOCK_STREAM):
            ours, unused = socket.socketpair()
            unused.close()
            family, type, proto, fileno = socket.AF_INET, socket.SOCK_STREAM, 0, ours.detach()
        create(self, family, type, proto, fileno)

    def connect(self: socket.socket, address: Any) -> None:
        if address != ("127.0.0.1", PROXY_PORT):
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        requests.send(b".")
        (connection,) = socket.recv_fds(requests, 1, 1)[1]
        os.dup2(connection, self.fileno(), inheritable=False)
        os.close(connection)
        self.settimeout(self.gettimeout())

    def setsockopt(self: socket.socket, level: int, *option: Any) -> None:
        if level != socket.IPPROTO_TCP:
            set_option(self, level, *option)

    for method in (__init__, connect, setsockopt):
        setattr(socket.socket, method.__name__, method)
