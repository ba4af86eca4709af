"""A run as JSON, which is how a notebook saves it."""

import dataclasses
from collections.abc import Mapping
from itertools import chain, pairwise, repeat, takewhile
from operator import eq
from typing import Any

from agentnb.errors import AgentError
from agentnb.record.parts import Message
from agentnb.record.run import Run

FORMAT = 1
MIME_TYPE = "application/vnd.agentnb.run+json"
_RUNS = ("steps", "replaced")  # the fields that hold other runs


def to_json(run: Run) -> dict[str, Any]:
    saved = dataclasses.asdict(dataclasses.replace(run.without_values(), sent=[], steps=[], replaced=[]))
    saved |= {name: list(map(to_json, getattr(run, name))) for name in _RUNS}
    names = [f.name for f in dataclasses.fields(Run) if f.metadata.get("saved", True)]
    return {"format": FORMAT} | {name: saved[name] for name in names} | folded(run.sent)


def folded(sent: list[list[Message]]) -> dict[str, Any]:
    """Save of each call how many messages it repeats from the call before, and only the rest."""
    repeated = [len(list(takewhile(bool, map(eq, *calls)))) for calls in pairwise([[], *sent])]
    rests = [[_saved(message) for message in call[n:]] for call, n in zip(sent, repeated, strict=True)]
    return {"sent": rests, "repeated": repeated}


def _saved(message: Message) -> dict[str, Any]:
    images = {"images": [""] * len(message.images)} if message.images else {}
    return {"role": message.role, "content": message.content} | images


def _unfolded(rests: list[list[Message]], repeated: list[int]) -> list[list[Message]]:
    calls: list[list[Message]] = [[]]
    for rest, count in zip(rests, chain(repeated, repeat(0)), strict=False):
        calls.append([*calls[-1][:count], *rest])
    return calls[1:]


def from_json(saved: Mapping[str, Any]) -> Run:
    """Read a saved record, which like the rest of a notebook may hold anything."""
    from pydantic import TypeAdapter, ValidationError

    version = saved.get("format") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > FORMAT:
        raise AgentError(f"This run was saved in format {version} by a newer agentnb. Upgrade to open it.")
    try:
        run = TypeAdapter(Run).validate_python(saved)
        repeated = TypeAdapter(list[int]).validate_python(saved.get("repeated", []))
        inner: dict[str, Any] = {name: list(map(from_json, saved.get(name, []))) for name in _RUNS}
        return dataclasses.replace(run, sent=_unfolded(run.sent, repeated), **inner)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise AgentError(
            f"This saved run is damaged ({where}: {first['msg']}). Run its cell again."
        ) from None
