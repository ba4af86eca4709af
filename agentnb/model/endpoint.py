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
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agentnb.errors import AgentError
from agentnb.model import chat, responses
from agentnb.model.advice import Adviser, how_to_set_key, offers, safe_reason
from agentnb.model.connection import Connection
from agentnb.model.failures import Failure, body_of, from_body, from_error
from agentnb.model.keys import api_key as api_key
from agentnb.model.keys import known_keys, renew
from agentnb.model.stream import Delta, Json, events, to_the_end
from agentnb.record import Message
from agentnb.settings import ModelSettings
from agentnb.text.masking import mask

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL, OPENAI_EFFORT = "gpt-6.2-sol", "medium"
TRIES = 3  # for one reply
_FIRST_PAUSE = 0.5  # seconds; it doubles
_TICK = 0.2  # seconds between chances for the caller to stop waiting
_USAGE_WAIT = 3.0  # seconds for the count of tokens that follows a finished reply

Refusals = dict[str, Failure]  # the parts of a request that the endpoint refused, and how


def _given_url(settings: ModelSettings) -> str:
    given = settings.base_url or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    return (given or OPENAI_URL).strip()


def base_url(settings: ModelSettings) -> str:
    url, mark, query = _given_url(settings).partition("?")
    if "://" not in url:
        url = ("http://" if re.match(r"localhost|127\.|\[::1\]", url) else "https://") + url
    return re.sub("/(chat/completions|responses)$", "", url.rstrip("/")) + mark + query


def shown_url(settings: ModelSettings) -> str:
    """The endpoint without any password or token in its address."""
    return re.sub(r"//[^/]*@", "//", base_url(settings)).partition("?")[0]


class Endpoint:
    """It lasts for one run, and keeps what it learns of the server until then."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._key = api_key(settings)
        self._url = shown_url(settings)
        deployment = re.search(r"/openai/deployments/([^/]+)$", self._url)  # on Azure
        self.model = settings.model or (deployment[1] if deployment else "")
        self._effort = settings.reasoning
        self._fields: Json = {} if settings.temperature is None else {"temperature": settings.temperature}
        self._refusals: Refusals = {}
        self._asks_for_responses = bool(re.search(r"/responses/?(\?|$)", _given_url(settings)))
        self._outputs: responses.Outputs = {}

    def stream(
        self, messages: Sequence[Message], on_sent: Callable[[], None] = lambda: None
    ) -> Generator[Delta, None, None]:
        """Yield the reply as it arrives. A thread does the waiting, so the caller can leave at any time."""
        inbox: queue.SimpleQueue[Delta | Exception | None] = queue.SimpleQueue()
        connection = self._connection()

        def receive() -> None:
            try:
                with self._advice(connection):
                    for delta in self._deltas(connection, messages):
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
        with closing(self._connection()) as connection, self._advice(connection):
            model = self.model = self.model or self._only_model(connection)
            try:
                names = self._models(connection)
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
        if f".{address.hostname}".endswith(f".{urlsplit(OPENAI_URL).hostname}"):  # or a region of it
            if not self._key and not self._settings.api_key_command:
                raise AgentError(
                    f"There is no API key. Set {variable}, or set OPENAI_BASE_URL to a local endpoint "
                    f"such as http://localhost:11434/v1, which needs none. {how_to_set_key(variable)}"
                )
            self._fields["store"] = False  # a project may log by default. Other servers reject the field
            if not self.model:
                self.model, self._effort = OPENAI_MODEL, self._effort or OPENAI_EFFORT
        return Connection()

    @contextmanager
    def _advice(self, connection: Connection) -> Iterator[None]:
        """Turn a failure in the block into advice."""
        try:
            yield
        except Failure as failure:
            adviser = Adviser(
                self._settings, self._url, self._key, self.model, lambda: self._models(connection)
            )
            raise adviser.error(failure) from None

    @contextmanager
    def _client(self, connection: Connection) -> Iterator["openai.OpenAI"]:
        """Turn any error in the block into a Failure."""
        if self._settings.api_key_command and not self._key:
            self._key = renew(self._settings, "", connection.closed)
        try:
            client = connection.client(base_url(self._settings), self._key)
        except Exception as error:
            raise AgentError(
                f"Cannot set up a connection to {self._url}: {type(error).__name__}: "
                f"{re.sub(r'//[^/]*@', '//', str(error))}\nCheck the proxy variables."
            ) from None
        try:
            with client:
                yield client
        except Exception as error:
            raise from_error(error) from None

    def _deltas(self, connection: Connection, messages: Sequence[Message]) -> Iterator[Delta]:
        """Ask again while a failure may pass: with a new key, without what was refused, or after a pause."""
        refusals, tried, may_renew = dict(self._refusals), 1, bool(self._settings.api_key_command)
        while not connection.closed.is_set():
            parts: set[str] = set()  # that may yet be refused
            try:
                self.model = self.model or self._only_model(connection)
                with self._client(connection) as client:
                    prompt = self._prompt(messages, refusals)
                    body = self._body(prompt, refusals)
                    parts = {*body, *("images" for message in prompt if message.images)} - {*refusals}
                    for delta in self._reply(client, body, prompt):
                        if delta != Delta():
                            parts.clear()
                            yield from self._learn(refusals)
                        yield delta
                return
            except Failure as raised:
                failure = raised
            reason = safe_reason(failure, self._settings)
            if failure.bad_key and may_renew:
                self._key, may_renew = renew(self._settings, self._key, connection.closed), False
            elif part := failure.refused(parts, tried == TRIES):
                refusals[part] = failure
            elif failure.filtered:
                yield Delta(refusal=reason, finish="content_filter")
                return
            elif failure.transient and tried < TRIES:
                pause = failure.retry_after or _FIRST_PAUSE * 2 ** (tried - 1) * random.uniform(0.75, 1)
                yield Delta(retry=f"trying again in {math.ceil(pause)} s: {reason[:80]}")
                connection.closed.wait(pause)
                tried += 1
            else:  # where there is no Responses API, the first refusal says more
                raise refusals.get("messages", failure) if failure.status in (404, 405) else failure

    def _learn(self, refusals: Refusals) -> Iterator[Delta]:
        """A request has passed without these parts, so they are left out for the rest of the run."""
        if "images" in refusals.keys() - self._refusals:
            reason = safe_reason(refusals["images"], self._settings)[:120]
            yield Delta(note=f"{self.model} was asked without the figures, since it refused images: {reason}")
        self._refusals = dict(refusals)

    def _prompt(self, messages: Sequence[Message], refusals: Refusals) -> list[Message]:
        """The filter cannot know a key that the command has only now printed."""
        keys = known_keys(self._settings) if self._settings.api_key_command else ()
        return [
            replace(
                each, content=mask(each.content, keys), images=() if "images" in refusals else each.images
            )
            for each in messages
        ]

    def _body(self, prompt: Sequence[Message], refusals: Refusals) -> Json:
        if "messages" in refusals or self._asks_for_responses:
            body = responses.request(prompt, self._effort, {} if "include" in refusals else self._outputs)
        else:
            body = chat.request(prompt, self._effort)
        omitted = {*refusals, "stream_options"} if "stream" in refusals else refusals
        body = {name: value for name, value in (body | {"stream": True}).items() if name not in omitted}
        body |= {"model": self.model, **self._fields}
        for name, value in (self._settings.request_options or {}).items():
            is_nested = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if is_nested else value
        return body

    def _reply(self, client: "openai.OpenAI", body: Json, prompt: Sequence[Message]) -> Iterator[Delta]:
        from httpx2 import Response

        # Azure's dated API has Responses beside its deployments, not under them.
        beside = re.sub(r"(?<=/openai/)deployments/[^/]+/$", "", str(client.base_url))
        path = "chat/completions" if "messages" in body else f"{beside}responses"
        with closing(client.post(path, body=body, cast_to=Response, stream=True)) as response:
            if "messages" in body:
                yield from to_the_end(chat.deltas(events(response)))
            else:
                yield from to_the_end(responses.deltas(events(response), prompt, self._outputs))

    def _only_model(self, connection: Connection) -> str:
        choose = "Choose a model with `-m NAME` or AGENTNB_MODEL."
        try:
            names = self._models(connection)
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

    def _models(self, connection: Connection) -> list[str]:
        """Return the names that the endpoint lists, or raise Failure."""
        from httpx2 import Response

        with self._client(connection) as client:
            body = body_of(client.get("models", cast_to=Response, options={"timeout": 30}))
        match body:
            case {"data": None}:  # Ollama, before its first download
                return []
            case {"data": [*models]} | [*models]:
                return sorted(str(each["id"]) for each in models if isinstance(each, dict) and "id" in each)
        raise from_body(body, "not-api")
