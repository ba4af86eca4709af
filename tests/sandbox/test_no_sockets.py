"""The guest's own filter, tried where it is PID 1 and has a loopback interface that would otherwise work."""

import errno
from functools import partial

import pytest

from agentnb import AgentError
from agentnb.sandbox import session
from agentnb.sandbox.backends.bubblewrap import Bubblewrap
from agentnb.sandbox.backends.interface import Abilities, SandboxSpec, refuse_unfit
from tests.sandbox.rig import FileServer, serving

SOCKETS = """
import ctypes, socket
def error(make, *arguments):
    try:
        make(*arguments)
    except OSError as error:
        return error.errno
families = socket.AF_INET, socket.AF_INET6, socket.AF_UNIX, socket.AF_NETLINK
result = {error(socket.socket, f, kind) for f in families for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)}
kinds = socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM, socket.SOCK_RAW
result = result, [error(socket.socketpair, socket.AF_UNIX, kind) for kind in kinds]
ctypes.CDLL(None, use_errno=True).syscall(425, 1, bytes(120))  # io_uring_setup
result += (ctypes.get_errno(),)
"""


@pytest.fixture
def denying(any_box, bubblewrap, light_start, monkeypatch):
    monkeypatch.setenv("AGENTNB_SANDBOX", "bubblewrap")
    open_network = partial(Abilities, blocks_network=False)
    monkeypatch.setattr("agentnb.sandbox.backends.bubblewrap.Abilities", open_network)
    session.current().stop()
    yield any_box
    session.current().stop()


def test_only_connected_pairs_can_be_made(denying):
    assert denying.value(SOCKETS) == (
        {errno.ENETUNREACH},
        [None, None, errno.EPERM, errno.EPERM],
        errno.ENOSYS,
    )


@pytest.mark.parametrize(
    "get", ["urllib.request.urlopen({!r}).read().decode()", "requests.get({!r}, timeout=20).text"]
)
def test_a_granted_host_is_still_reached(denying, tmp_path, get):
    (tmp_path / "page").write_text("hello")
    with serving(FileServer(tmp_path)) as address:
        code = f"import requests, urllib.request\nresult = {get.format(f'http://{address}/page')}"
        assert denying.value(code, allow_hosts=address) == "hello"
        assert "--allow-host" in denying.solve(code).attempts[0].error


def test_spark_is_refused(denying):
    with pytest.raises(AgentError, match="Spark needs sockets"):
        refuse_unfit(Bubblewrap(), SandboxSpec(0, 1, 0, 0, 0, spark="{}"))
