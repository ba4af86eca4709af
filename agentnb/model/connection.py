"""OpenAI's client for one call: its proxy, the certificates that it trusts, and ending it from outside."""

import ipaddress
import os
import socket
import ssl
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from agentnb.gc_pause import gc_paused

if TYPE_CHECKING:
    import openai

_SILENCE = 600  # seconds without a byte, after which an endpoint counts as hung
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def bundle_variable() -> str:
    """Return the variable that names a company's certificates, if one is set."""
    return next(filter(os.environ.get, _BUNDLE_VARIABLES), "")


def _certificates(url: str) -> ssl.SSLContext:
    """Trust the system's store and each bundle too. The client would take a bundle in place of the store."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not (is_local(url) and url.startswith("http:")):  # there it goes unused, and loading is slow
        for path in set(filter(None, map(os.environ.get, _BUNDLE_VARIABLES))):
            with suppress(OSError):  # a stale variable matters only if the certificate is then refused
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    return context


class Connection:
    """One thread makes requests with `client()`, and any other may call `close()`."""

    def __init__(self) -> None:
        self.sent = False  # whether a prompt has left this process
        self.closed = threading.Event()
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()

    def client(self, url: str, key: str) -> "openai.OpenAI":
        with gc_paused():
            import openai

        address, _, query = url.partition("?")
        # Azure's dated API takes the key in a header of its own, which a redirect would pass on.
        azure = {"api-key": key} if "api-version=" in query and key else {}
        return openai.OpenAI(
            base_url=address,
            api_key=key or "none",  # some servers that need no key still want the header
            default_query=dict(parse_qsl(query)),
            default_headers=azure,
            timeout=openai.Timeout(_SILENCE, connect=10),
            max_retries=0,  # Stop could not end its waits
            http_client=openai.DefaultHttpxClient(
                trust_env=not is_local(address),  # a proxy must not see a prompt for this machine
                verify=_certificates(address),
                follow_redirects=not azure,
                event_hooks={"request": [lambda request: request.extensions.update(trace=self._trace)]},
            ),
        )

    def close(self) -> None:
        """Shut the sockets down, since only that wakes a thread that waits on one."""
        with self._lock:
            self.closed.set()
            while self._sockets:
                with self._sockets.pop() as held, suppress(OSError):
                    held.shutdown(socket.SHUT_RDWR)

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            # A duplicate, since TLS takes over the original.
            self._sockets.append(details["return_value"].get_extra_info("socket").dup())
            if self.closed.is_set():
                self.close()
        elif event.endswith("send_request_body.started") and details["request"].method == b"POST":
            with self._lock:
                self.sent = self.sent or not self.closed.is_set()
