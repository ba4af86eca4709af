import io
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentnb.protocol import frames
from agentnb.sandbox.backends.interface import Abilities, SandboxSpec
from agentnb.sandbox.channel import Channel, SandboxLost

LIMIT = 100
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
fields = st.dictionaries(st.text().filter("type".__ne__), st.none() | st.integers() | st.text(), max_size=3)
contents = st.tuples(st.text(), fields, st.binary(max_size=LIMIT))


def encoded(kind, fields, payload):
    return frames.head(kind, len(payload), **fields) + payload


def decoded(data, step=2**20):
    stream, found = io.BytesIO(data), []
    try:
        while True:
            found.append(frames.read_frame(lambda size: stream.read(min(size, step)), lambda _: LIMIT))
    except (EOFError, frames.BadFrame) as ending:
        return found, ending


@seeded
@given(st.lists(contents, max_size=4), st.integers(1, 50))
def test_frames_come_back_however_the_stream_is_cut(sent, step):
    found, ending = decoded(b"".join(encoded(*frame) for frame in sent), step)
    assert found == [({"type": kind, **fields}, payload) for kind, fields, payload in sent]
    assert isinstance(ending, EOFError)


@seeded
@given(contents, st.integers(0, 60), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_stream_gives_only_bounded_typed_frames(frame, at, removed, added):
    data = encoded(*frame) * 2
    found, _ = decoded(data[:at] + added + data[at + removed :])
    assert all(isinstance(message["type"], str) and len(payload) <= LIMIT for message, payload in found)


def test_a_payload_may_reach_its_limit_but_not_pass_it():
    found, ending = decoded(encoded("a", {}, bytes(LIMIT)) + encoded("b", {}, bytes(LIMIT + 1)))
    assert found == [({"type": "a"}, bytes(LIMIT))]
    assert isinstance(ending, frames.BadFrame)


@pytest.mark.parametrize(
    "message", [b"[" * 60_000, b"9" * 60_000, b"\xff", b"[]", b'{"type": []}', b" " * 70_000], ids=range(6)
)
def test_a_hostile_message_is_a_bad_frame(message):
    found, ending = decoded(frames.HEADER.pack(len(message), 0) + message)
    assert not found
    assert isinstance(ending, frames.BadFrame)


def test_an_announced_size_allocates_nothing():
    tracemalloc.start()
    with pytest.raises(EOFError):
        frames.read_frame(io.BytesIO(frames.head("value", 2**40)).read, lambda _: 2**50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (frames.head("output", 2**30), "a payload of"),
        (frames.head("value", 1) + b"x", "a payload of"),
        (frames.head("reset"), "out of turn"),
        (b"Segmentation fault", "a message of"),
    ],
)
def test_a_sandbox_that_speaks_out_of_line_is_closed(said, reason):
    stream = SimpleNamespace(
        handle="", handover=None, read=io.BytesIO(said).read, write=len, close=lambda: None
    )
    backend = SimpleNamespace(start=lambda *_: stream, abilities=Abilities())
    channel = Channel(backend, SandboxSpec(1, 1, 1, 1, 1), print, lambda: None)
    with pytest.raises(SandboxLost, match=reason):
        channel.expect("warm", 30)
    assert not channel.alive
