"""Why a spec is not drawn."""

from typing import Any, TypeVar

from agentnb.text.phrases import clip

T = TypeVar("T")


class Refused(Exception):
    """Its message is what the spec has that is not known to be inert, such as "a link in its text"."""

    @classmethod
    def naming(cls, what: str, name: object) -> "Refused":
        return cls(f"{what} `{clip(' '.join(str(name).replace('`', ' ').split()), 40)}`")


def expected(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise Refused("a damaged spec")
    return value
