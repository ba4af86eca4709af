"""A variable of the user's that is not data is never replaced by a stand-in or a copy."""

from collections.abc import Mapping

from agentnb.cell.task import Task
from agentnb.record import RunWarning
from agentnb.standins.parts import all_parts
from agentnb.standins.proxy import reference_of
from agentnb.values.codec.registry import base_codec, codec_of
from agentnb.values.comparing.compare import is_table


def is_own_object(value: object) -> bool:
    """Say whether it is or holds something live, such as a connection or an instance of the user's class."""
    return not all(codec_of(type(part)) or reference_of(part) for part in all_parts(value).values())


def irreplaceable(results: Mapping[str, object], task: Task) -> list[str]:
    """Return the user's variables that these results would put a lesser thing in the place of."""
    theirs = {**task.context.variables, **task.inputs}
    return [name for name, new in results.items() if name in theirs and _is_lesser(new, theirs[name])]


def _is_lesser(new: object, old: object) -> bool:
    if base_codec(type(old)) or (is_table(old) and reference_of(new)):  # the first comes back as plain data
        return True
    return is_own_object(old) and any(map(reference_of, all_parts(new).values()))


def not_replaced(name: str) -> RunWarning:
    return RunWarning(
        "edits-input",
        f"The code changed only a copy of `{name}`, which cannot take the place of your own object. "
        "Yours is untouched. Insert and run the code to change it.",
    )


def how_to_change(name: str, value: object) -> str:
    if is_own_object(value):
        return f"`{name}` is not data, so to change it, leave the tests out and then Insert and run the code"
    return f"to change `{name}`, add `-o {name}`"
