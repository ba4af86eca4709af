"""Replies for the scripted model that only the endpoint's tests need."""

import json

import agentnb
from tests.scripted import Reply

KEY = "sk-test-0123456789abcdef"


def ask(**settings):
    return agentnb.produce("Say hello.", lambda text: text == "hello", replay=False, **settings)


def refusal(status, message, **more):
    return Reply(status=status, body={"message": message, **more})


def listed(status, message, **more):
    """Gemini's errors."""
    error = {"code": status, "message": message, "status": "INVALID", **more}
    return Reply(status=status, raw=[{"error": error}])


def events(*sent):
    lines = (f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in sent)
    return Reply(raw="".join(lines), headers={"Content-Type": "text/event-stream"})


def thought(name):
    return {"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": f"sealed {name}"}


def said(text, phase="final_answer"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{text}", "role": "assistant", "phase": phase, "content": content}


def response(*items, status="completed", **fields):
    """A stream of the Responses API."""
    sent = [{"type": "response.created", "response": {"status": "in_progress", "error": None}}]
    for item in items:
        sent.append({"type": "response.output_item.added", "item": {"type": item["type"]}})
        sent += [{"type": "response.output_text.delta", "delta": p["text"]} for p in item.get("content", [])]
        sent.append({"type": "response.output_item.done", "item": item})
    return events(*sent, {"type": f"response.{status}", "response": {"output": items, **fields}})
