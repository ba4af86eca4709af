"""Check data from a file or a sandbox against the type that it should have."""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@cache
def validator(kind: Any) -> "TypeAdapter[Any]":
    """Build it once for each type, and import pydantic only then, since both are slow."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
