"""What the kernel sends back to the sandbox."""

from dataclasses import dataclass
from typing import Any

from agentnb.databases.rows import Column


@dataclass(frozen=True)
class Answer:
    columns: list[Column]
    parts: list[bytes]  # as `rows.pack` makes them
    rows: int
    seconds: float

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


@dataclass(frozen=True)
class Failure:
    """An exception for the code to see. The sandbox need not have the driver whose class it is."""

    message: str
    classes: tuple[tuple[str, str], ...]  # the module and name of its class, and then of the bases
    reason: str  # in words that hold no data
    subject: str = ""  # what in the statement it is about

    @classmethod
    def ours(cls, reason: str, subject: str = "") -> "Failure":
        message = f"The statement was refused: {f'`{subject[:200]}`: ' if subject else ''}{reason}."
        return cls(message, (("agentnb", "Refused"), ("agentnb", "ProgrammingError")), reason, subject)


@dataclass(frozen=True)
class Inspected:
    value: Any
