"""Which of the notebook's additions to libraries' classes may enter the sandbox."""

from collections.abc import Collection

from agentnb.cell.task import Task
from agentnb.context.screen import Screen
from agentnb.sandbox.add_ons import PackedAddOn


def may_enter(add_on: PackedAddOn, task: Task, used: Collection[str]) -> bool:
    """As for a function, one that takes text along must be named. `used` are the names in named functions."""
    named, screen = [id(value) for value in task.inputs.values()], Screen(task)
    is_named = add_on.name in used or any(id(code) in named for code in add_on.own[:1])
    return is_named or all(map(screen.admits, add_on.own))
