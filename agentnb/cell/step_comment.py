"""The comment by which an inserted cell names its step. labextension/src/steps.ts reads it too."""

import re
from dataclasses import dataclass

from agentnb.text.phrases import clip

_COMMENT = re.compile(r"\s*# agentnb step (\w+)\.([^\W_]+)(?:_(\w+))?(?:: )?(.*)\n?")


@dataclass(frozen=True)
class StepComment:
    step: str
    version: str  # of the answer that was inserted, whatever the user has made of it since
    edited: bool  # whether the text under it is no longer what was inserted, if only in its layout
    title: str


def version_of(code: str) -> str:
    """Return a checksum that is simple enough for the Lab extension to compute too."""
    return f"{int.from_bytes(code.strip().encode(errors='replace')) % 16_777_213:x}"


def comment_for(step: str, answer: str, cell: str, task: str) -> str:
    """Where the cell is more than the answer, its own checksum follows, by which an edit shows."""
    version = "_".join(dict.fromkeys([version_of(answer), version_of(cell)]))
    return f"# agentnb step {step}.{version}: {title_of(task)}".removesuffix(": ")


def title_of(task: str) -> str:
    return clip("".join(filter(str.isprintable, " ".join(task.partition("\n")[0].split()))), 70)


def step_comment(source: str) -> StepComment | None:
    if not (match := _COMMENT.match(source)):
        return None
    edited = version_of(source[match.end() :]) != (match[3] or match[2])
    return StepComment(match[1], match[2], edited, match[4].strip())


def without_step_comment(source: str) -> str:
    return source[match.end() :] if (match := _COMMENT.match(source)) else source
