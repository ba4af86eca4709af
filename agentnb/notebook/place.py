"""Where the running cell stands, as far as its front end says."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from agentnb.text.phrases import digest


@dataclass(frozen=True)
class Place:
    id: str | None = None
    # From the Lab extension: each cell's id from the top, with the source of an agent cell.
    cells: Mapping[str, str] = field(default_factory=dict)
    attended: bool = True  # whether anyone is there to read what happens
    notebook: str = ""  # the id of its session, which outlasts a reload and a new name
    # For a cell with a command: the source of every cell ("" if it is no code), and those that show an error.
    sources: Mapping[str, str] = field(default_factory=dict)
    errors: Collection[str] = ()
    outputs: Mapping[str, str] = field(default_factory=dict)  # as text, of the cell to explain

    @property
    def above(self) -> dict[str, str]:
        return dict(takewhile(lambda cell: cell[0] != self.id, self.cells.items()))


def notebook_digest() -> str:
    """Of its file's name, where the kernel knows that."""
    name = os.path.basename(os.environ.get("JPY_SESSION_NAME", ""))
    return name and digest(name)
