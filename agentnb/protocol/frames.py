"""The wire between kernel and supervisor: two lengths, a JSON message, then a payload of raw bytes."""

import json
import struct
from collections.abc import Callable
from typing import Any

HEADER = struct.Struct(">IQ")
LONGEST_MESSAGE = 64 * 1024
LONGEST_QUERY = 16 * 2**20  # a statement and its parameters
_CHUNK = 2**20

Message = dict[str, Any]
Read = Callable[[int], bytes]  # up to so many bytes; none at the end


class BadFrame(Exception):
    """These bytes are not a frame within the limits."""


def head(kind: str, size: int = 0, /, **fields: Any) -> bytes:
    """A frame up to its payload of `size` bytes."""
    message = json.dumps({"type": kind, **fields}).encode()
    return HEADER.pack(len(message), size) + message


def read_head(read: Read) -> tuple[Message, int]:
    """A message, and the size of the payload that follows it. Raises EOFError when the stream ends."""
    length, size = HEADER.unpack(read_exactly(read, HEADER.size))
    if length > LONGEST_MESSAGE:
        raise BadFrame(f"a message of {length} bytes")
    try:
        message = json.loads(read_exactly(read, length))
    except (ValueError, RecursionError):
        raise BadFrame("a message that is not JSON") from None
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise BadFrame("a message with no type")
    return message, size


def read_frame(read: Read, limit: Callable[[Message], int]) -> tuple[Message, bytearray]:
    message, size = read_head(read)
    if size > limit(message):
        raise BadFrame(f"a payload of {size} bytes")
    return message, read_exactly(read, size)


def read_exactly(read: Read, size: int) -> bytearray:
    """Memory grows with what arrives, not with what was announced."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := read(min(size - len(data), _CHUNK))):
            raise EOFError
        data += chunk
    return data
