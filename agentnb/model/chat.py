"""The Chat Completions API, with the ways in which servers depart from it."""

from collections.abc import Iterable, Iterator, Sequence

from agentnb.model.failures import from_body
from agentnb.model.stream import DONE, Delta, Json, data_url, usage_of
from agentnb.record import Message

_FINISHES = {"model_length": "length", "max_tokens": "length", "refusal": "content_filter"}


def request(messages: Sequence[Message], effort: str) -> Json:
    body = {"messages": list(map(_message, messages)), "stream_options": {"include_usage": True}}
    return body | ({"reasoning_effort": effort} if effort else {})


def deltas(chunks: Iterable[Json]) -> Iterator[Delta]:
    finished = False
    for chunk in chunks:
        if usage := usage_of(chunk.get("usage"), "prompt_tokens", "completion_tokens"):
            yield Delta(usage=usage)
        for choice in chunk.get("choices") or []:
            if not choice.get("index"):  # with `n` among the options, other replies come in between
                yield (delta := _delta(choice))
                finished = finished or bool(delta.finish)
        if chunk is DONE and not finished:
            yield Delta(finish="stop")


def _message(message: Message) -> Json:
    images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
    content = [{"type": "text", "text": message.content}, *images] if images else message.content
    return {"role": message.role, "content": content}


def _delta(choice: Json) -> Delta:
    is_whole = "message" in choice and "delta" not in choice
    # Gemini adds the filter's name, as in "content_filter: RECITATION".
    finish, _, why = (choice.get("finish_reason") or ("stop" if is_whole else "")).partition(": ")
    if finish == "error" or choice.get("error"):
        raise from_body(choice.get("error"), "dropped")
    said = choice.get("delta") or choice.get("message") or {}
    thought = said.get("reasoning") or said.get("reasoning_content") or ""
    refusal = _text(said.get("refusal")) or (why if finish == "content_filter" else "")
    return Delta(_text(said.get("content")), str(thought), refusal, _FINISHES.get(finish, finish))


def _text(content: object) -> str:
    """Mistral's reasoning models send a list of typed parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if isinstance(part, dict))
    return str(content or "")
