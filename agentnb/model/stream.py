"""What both APIs share: the pieces of a reply, the events that carry them, and the count of tokens."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentnb.model.failures import Failure, body_of, from_body
from agentnb.record import Usage

if TYPE_CHECKING:
    import httpx2

Json = dict[str, Any]
DONE = {"type": "[DONE]"}


@dataclass(frozen=True)
class Delta:
    """A piece of a reply. One with nothing in it only says that time has passed."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    finish: str = ""  # as Chat Completions names it
    usage: Usage | None = None
    retry: str = ""  # why the reply so far is void, and will start again
    note: str = ""  # a line for the user


def events(response: "httpx2.Response") -> Iterator[Json]:
    """Not `openai.Stream`, which hides `[DONE]`, and finds nothing in a whole document or a web page."""
    from httpx2 import EventSource

    kind = response.headers.get("content-type", "")
    if ("json" in kind or "html" in kind) and b"\ndata:" not in b"\n" + response.read():
        body = body_of(response)
        if not isinstance(body, dict) or not (body.get("choices") or "output" in body):
            raise from_body(body, "not-api")
        yield body
        return
    response.headers["content-type"] = "text/event-stream"  # which some servers do not call it
    for sent in EventSource(response):
        if sent.data.startswith("[DONE]"):
            yield DONE
            return
        event = json.loads(sent.data.strip() or "{}")
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            raise from_body(event.get("error") or event, "dropped")
        yield event


def to_the_end(deltas: Iterator[Delta]) -> Iterator[Delta]:
    """Pass on a reply's pieces, and raise unless they reach its end."""
    finished = False
    try:
        for delta in deltas:
            finished = finished or bool(delta.finish)
            yield delta
    except Exception:
        if not finished:  # after the end, only the count of tokens is lost
            raise
    if not finished:
        raise Failure("dropped", "the stream ended before the reply did")


def usage_of(counts: Mapping[str, Any] | None, tokens_in: str, tokens_out: str) -> Usage | None:
    """Read the counts, which each API names in its own way."""
    if not counts:
        return None
    read, cost = counts.get(tokens_in) or 0, counts.get("cost")
    cached = (counts.get(f"{tokens_in}_details") or {}).get("cached_tokens") or 0
    # Gemini bills for thinking, but has it only in the total.
    written = max(counts.get(tokens_out) or 0, (counts.get("total_tokens") or 0) - read)
    return Usage(int(read), int(cached), int(written), cost if isinstance(cost, int | float) else None)


def data_url(image: str) -> str:
    return f"data:image/png;base64,{image}"
