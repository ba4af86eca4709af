"""Streaming chat with any OpenAI-compatible endpoint, tried again while a failure may pass."""

import math
import os
import queue
import random
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentnb.errors import AgentError
from agentnb.model.advice import Adviser, how_to_set_key, offers, safe_reason
from agentnb.model.connection import Connection
from agentnb.model.failures import Failure, body_of, from_body, from_error, from_response
from agentnb.model.stream import Delta, read
from agentnb.record import Message
from agentnb.settings import ModelSettings

if TYPE_CHECKING:
    import httpx2

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL = "gpt-5.4-mini"
TRIES = 3  # for one reply
_FIRST_PAUSE = 0.5  # seconds; it doubles
_TICK = 0.2  # seconds between chances for the caller to stop waiting
_USAGE_WAIT = 3.0  # seconds for the count of tokens that follows a finished reply


def api_key(settings: ModelSettings) -> str:
    return os.environ.get(settings.api_key_env, "").strip().strip("\"'")


def base_url(settings: ModelSettings) -> str:
    given = settings.base_url or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    url, mark, query = (given or OPENAI_URL).strip().partition("?")
    if "://" not in url:
        url = ("http://" if re.match(r"localhost|127\.|\[::1\]", url) else "https://") + url
    return url.rstrip("/").removesuffix("/chat/completions") + mark + query


def shown_url(settings: ModelSettings) -> str:
    """The endpoint without any password or token in its address."""
    return re.sub(r"//[^/]*@", "//", base_url(settings)).partition("?")[0]


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._key = api_key(settings)
        self._url = shown_url(settings)
        deployment = re.search(r"/openai/deployments/([^/]+)$", self._url)  # on Azure
        self.model = settings.model or (deployment[1] if deployment else "")
        self._options: dict[str, Any] = {"stream_options": {"include_usage": True}}
        if settings.temperature is not None:
            self._options["temperature"] = settings.temperature

    def stream(
        self, messages: Sequence[Message], on_sent: Callable[[], None] = lambda: None
    ) -> Generator[Delta, None, None]:
        """Yield the reply as it arrives. A thread does the waiting, so the caller can leave at any time."""
        inbox: queue.SimpleQueue[Delta | Exception | None] = queue.SimpleQueue()
        connection = self._connection()

        def receive() -> None:
            try:
                with self._client(connection) as client:
                    for delta in self._deltas(client, messages, connection.closed):
                        inbox.put(delta)
                inbox.put(None)
            except Exception as error:
                inbox.put(error)

        reported, give_up = False, math.inf
        try:
            threading.Thread(target=receive, name="agentnb-model", daemon=True).start()
            while time.monotonic() < give_up or not inbox.empty():
                try:
                    item = inbox.get(timeout=_TICK)
                except queue.Empty:
                    item = Delta()
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                if connection.sent and not reported:
                    reported = True
                    on_sent()
                if item.finish:
                    give_up = time.monotonic() + _USAGE_WAIT
                yield item
        finally:
            connection.close()
            if connection.sent and not reported:
                on_sent()

    def probe(self) -> str:
        """Return the model that a run would use, once the endpoint has answered."""
        with closing(self._connection()) as connection, self._client(connection) as client:
            model = self.model = self.model or self._only_model(client)
            try:
                names = _models(client)
            except Failure as failure:
                if failure.kind not in ("answer", "not-api"):
                    raise
            else:
                listed = {model, f"{model}:latest", f"models/{model}"} & set(names)  # Ollama's, Gemini's
                return model if listed else f"{model}, which is not listed. {offers(self._url, names)}"
        with closing(self.stream([Message("user", "Say OK.")])) as deltas:
            next((delta for delta in deltas if delta.text or delta.reasoning), None)
        return f"{model}, which answered a short prompt. The endpoint does not list its models."

    def _connection(self) -> Connection:
        """Raise AgentError for what is wrong before anything is sent."""
        variable = self._settings.api_key_env
        try:
            address = urlsplit(self._url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise AgentError(f"{self._url} is not an HTTP address. Correct OPENAI_BASE_URL or `base_url`.")
        if not self._key.isascii() or not self._key.isprintable():
            raise AgentError(f"The key in {variable} holds a character that no key has. Paste it again.")
        if address.hostname == urlsplit(OPENAI_URL).hostname:
            if not self._key:
                raise AgentError(
                    f"There is no API key. Set {variable}, or set OPENAI_BASE_URL to a local endpoint "
                    f"such as http://localhost:11434/v1, which needs none. {how_to_set_key(variable)}"
                )
            self.model = self.model or OPENAI_MODEL
        return Connection(base_url(self._settings), self._key)

    @contextmanager
    def _client(self, connection: Connection) -> Iterator["httpx2.Client"]:
        """Turn a failure in the block into advice."""
        try:
            client = connection.client()
        except Exception as error:
            raise AgentError(
                f"Cannot set up a connection to {self._url}: {type(error).__name__}: "
                f"{re.sub(r'//[^/]*@', '//', str(error))}\nCheck the proxy variables and SSL_CERT_FILE."
            ) from None
        with client:
            try:
                yield client
            except Failure as failure:
                adviser = Adviser(self._settings, self._url, self._key, self.model, lambda: _models(client))
                raise AgentError(adviser.explain(failure)) from None

    def _deltas(
        self, client: "httpx2.Client", messages: Sequence[Message], abandoned: threading.Event
    ) -> Iterator[Delta]:
        for tried in range(1, TRIES + 1):
            try:
                self.model = self.model or self._only_model(client)
                with closing(self._request(client, messages)) as response:
                    yield from read(response)
                return
            except AgentError:
                raise
            except Exception as error:
                failure = from_error(error)
            reason = safe_reason(failure, self._key)
            if failure.filtered:
                yield Delta(refusal=reason, finish="content_filter")
                return
            if not failure.transient or tried == TRIES:
                raise failure
            pause = failure.retry_after or _FIRST_PAUSE * 2 ** (tried - 1) * random.uniform(0.75, 1)
            yield Delta(retry=f"trying again in {math.ceil(pause)} s: {reason[:80]}")
            if abandoned.wait(pause):
                return

    def _request(self, client: "httpx2.Client", messages: Sequence[Message]) -> "httpx2.Response":
        body = {
            "model": self.model,
            "messages": [{"role": m.role, "content": m.content} for m in messages],
            "stream": True,
            **self._options,
        }
        response = client.send(client.build_request("POST", "chat/completions", json=body), stream=True)
        if response.is_success:
            return response
        failure = from_response(response)
        refused = re.search("stream_options|include_usage", failure.reason)
        if not (refused and self._options.pop("stream_options", None)):
            raise failure
        return self._request(client, messages)

    def _only_model(self, client: "httpx2.Client") -> str:
        choose = "Choose a model with `-m NAME` or AGENTNB_MODEL."
        try:
            names = _models(client)
        except Failure as failure:
            if failure.status not in (404, 405, 501):
                raise
            raise AgentError(
                f"{choose} {self._url} does not list its models (HTTP {failure.status}). If it should, check "
                "`base_url`, which usually ends in /v1, and on Azure in /openai/v1."
            ) from None
        if len(names) != 1:
            raise AgentError(f"{choose} {offers(self._url, names)}")
        return names[0]


def _models(client: "httpx2.Client") -> list[str]:
    """Return the names that the endpoint lists, or raise Failure."""
    try:
        response = client.get("models", timeout=30)
    except Exception as error:
        raise from_error(error) from None
    if not response.is_success:
        raise from_response(response)
    match body := body_of(response):
        case {"data": None}:  # Ollama, before its first download
            return []
        case {"data": [*models]} | [*models]:
            return sorted(str(model["id"]) for model in models if isinstance(model, dict) and "id" in model)
    raise from_body(body, "not-api")
