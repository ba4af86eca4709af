"""Reading a chat response, in the forms that endpoints send it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentnb.model.failures import Failure, body_of, from_body
from agentnb.record import Usage

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True)
class Delta:
    """A piece of a reply. One with nothing in it only says that time has passed."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    finish: str = ""
    usage: Usage | None = None
    note: str = ""
    retry: str = ""  # why the reply so far is void, and will start again


def read(response: "httpx2.Response") -> Iterator[Delta]:
    """Yield the reply's pieces. Raise unless it reaches its end."""
    finished = False
    try:
        for chunk in _chunks(response):
            for delta in _deltas(chunk):
                finished = finished or bool(delta.finish)
                yield delta
    except Exception:
        if not finished:  # after the end, only the count of tokens is lost
            raise
    if not finished:
        raise Failure("dropped", "the stream ended before the reply did")


def _chunks(response: "httpx2.Response") -> Iterator[dict[str, Any]]:
    """Some servers answer with one document: the whole reply, an error, or a web page."""
    from httpx2 import EventSource

    kind = response.headers.get("content-type", "")
    if ("json" in kind or "html" in kind) and b"\ndata:" not in b"\n" + response.read():
        body = body_of(response)
        if not isinstance(body, dict) or not body.get("choices"):
            raise from_body(body, "not-api")
        yield body
        return
    response.headers["content-type"] = "text/event-stream"  # which some servers do not call it
    for event in EventSource(response):
        if event.data.startswith("[DONE]"):
            return
        if event.data.strip():
            yield json.loads(event.data)


def _deltas(chunk: dict[str, Any]) -> Iterator[Delta]:
    if chunk.get("error"):
        raise from_body(chunk["error"], "dropped")
    if usage := chunk.get("usage"):
        yield Delta(usage=Usage(usage.get("prompt_tokens") or 0, 0, usage.get("completion_tokens") or 0))
    for choice in chunk.get("choices") or []:
        finish = choice.get("finish_reason") or (
            "stop" if "message" in choice and "delta" not in choice else ""
        )
        if finish == "error" or choice.get("error"):
            raise from_body(choice.get("error"), "dropped")
        said = choice.get("delta") or choice.get("message") or {}
        thought = said.get("reasoning") or said.get("reasoning_content") or ""
        yield Delta(_text(said.get("content")), str(thought), _text(said.get("refusal")), finish)


def _text(content: object) -> str:
    """Mistral's reasoning models send a list of typed parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if isinstance(part, dict))
    return str(content or "")
