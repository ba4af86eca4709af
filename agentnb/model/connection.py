"""The HTTP client for one call: its proxy, the certificates that it trusts, and ending it from outside."""

import ipaddress
import os
import socket
import ssl
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

if TYPE_CHECKING:
    import httpx2

_SILENCE = 600  # seconds without a byte, after which an endpoint counts as hung
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def bundle_variable() -> str:
    """Return the variable that names a company's certificates, if one is set."""
    return next(filter(os.environ.get, _BUNDLE_VARIABLES), "")


def _certificates(url: str) -> ssl.SSLContext | bool:
    """Return what to trust. True leaves it to the client, which reads neither bundle variable."""
    if is_local(url) and url.startswith("http:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it goes unused, and loading certificates is slow
    if not is_local(url) and not bundle_variable():
        return True
    context = ssl.create_default_context()
    if path := os.environ.get(bundle_variable()):
        with suppress(OSError):  # a stale variable matters only if the certificate is then refused
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    return context


def _extra_headers() -> dict[str, str]:
    """Return those that OpenAI's own client takes from the environment."""
    account = {header: os.environ.get(variable, "") for header, variable in _ACCOUNT_VARIABLES.items()}
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    custom = {name.strip(): value.strip() for name, _, value in lines}
    return {name.lower(): value for name, value in (account | custom).items() if value}


class Connection:
    """One thread makes requests with `client()`, and any other may call `close()`."""

    def __init__(self, url: str, key: str) -> None:
        self.sent = False  # whether a prompt has left this process
        self.closed = threading.Event()
        self._url, self._key = url, key
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()

    def client(self) -> "httpx2.Client":
        """Not OpenAI's, which takes a second to import, and whose retries cannot be stopped."""
        import httpx2

        address, _, query = self._url.partition("?")
        # Azure's dated API takes the key in a header of its own, which a redirect would pass on.
        azure = {"api-key": self._key} if "api-version=" in query and self._key else {}
        # Some servers that need no key still want the header.
        headers = {"authorization": f"Bearer {self._key or 'none'}", "user-agent": "agentnb"}
        return httpx2.Client(
            base_url=address,
            params=dict(parse_qsl(query)),
            headers=headers | _extra_headers() | azure,
            timeout=httpx2.Timeout(_SILENCE, connect=10),
            trust_env=not is_local(address),  # a proxy must not see a prompt for this machine
            verify=_certificates(address),
            follow_redirects=not azure,
            event_hooks={"request": [lambda request: request.extensions.update(trace=self._trace)]},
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
