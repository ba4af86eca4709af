"""The Responses API, with nothing stored by the endpoint: a model's reasoning comes back encrypted."""

from collections.abc import Iterable, Iterator, Sequence

from agentnb.model.failures import from_body
from agentnb.model.stream import Delta, Json, data_url, usage_of
from agentnb.record import Message

Outputs = dict[tuple[Message, ...], list[Json]]  # for each prompt, the items of its last reply


def request(messages: Sequence[Message], effort: str, outputs: Outputs) -> Json:
    items: list[Json] = []
    for place, message in enumerate(messages):
        items += _items(
            message, outputs.get(tuple(messages[:place]), []) if message.role == "assistant" else []
        )
    body = {"input": items, "store": False, "include": ["reasoning.encrypted_content"]}
    return body | ({"reasoning": {"effort": effort}} if effort else {})


def deltas(events: Iterable[Json], messages: Sequence[Message], outputs: Outputs) -> Iterator[Delta]:
    """Yield the reply to `messages`, and keep its items in `outputs`."""
    items, has_text = [], False
    for event in events:
        match event.get("type"):
            case "response.output_item.added" if has_text and event["item"]["type"] == "message":
                yield Delta("\n\n")
            case "response.output_text.delta" | "response.refusal.delta" as kind:
                has_text = True
                yield Delta(refusal=event["delta"]) if "refusal" in kind else Delta(event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                yield Delta(reasoning=event["delta"])
            case "response.output_item.done":
                items.append(event["item"])
            case "[DONE]":
                yield Delta(finish="stop")
            case "response.completed" | "response.incomplete" | "response.failed":
                event = event["response"] | {"status": event["type"].removeprefix("response.")}
        if "status" in event and "type" not in event:  # the whole response, which may be all that is sent
            items = outputs[tuple(messages)] = items or event.get("output") or []
            yield _end(event, [] if has_text else items)
            return


def _items(message: Message, output: list[Json]) -> list[Json]:
    """A reply goes back after its reasoning, under its own id and phase. Its text is the filtered one."""
    reasoning = [item for item in output if item.get("encrypted_content")]
    if replies := [item for item in output if item["type"] == "message"]:
        text = {"type": "output_text", "text": message.content, "annotations": []}
        return [*reasoning, replies[-1] | {"content": [text]}]
    images = [{"type": "input_image", "image_url": data_url(png), "detail": "auto"} for png in message.images]
    content = [{"type": "input_text", "text": message.content}, *images] if images else message.content
    return [*reasoning, {"role": message.role, "content": content}]


def _end(response: Json, unread: list[Json]) -> Delta:
    if response.get("error") or response["status"] not in ("completed", "incomplete"):
        raise from_body(response.get("error"), "dropped")
    parts = [part for item in unread if item["type"] == "message" for part in item["content"]]
    text, refusal = ("\n\n".join(p[name] for p in parts if name in p) for name in ("text", "refusal"))
    why = (response.get("incomplete_details") or {}).get("reason")
    finish = "stop" if response["status"] == "completed" else why if why == "content_filter" else "length"
    return Delta(text, "", refusal, finish, usage_of(response.get("usage"), "input_tokens", "output_tokens"))
