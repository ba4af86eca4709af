"""The settings as a command's options."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import click

from agentnb.settings import DEFINITIONS, explain, is_switch

_Command = Callable[..., None]


def setting_flags(without: Collection[str], reworded: Mapping[str, str]) -> Callable[[_Command], _Command]:
    """`reworded` has the help of those that mean something else to this command."""

    def add(command: _Command) -> _Command:
        for name, definition in reversed(DEFINITIONS.items()):
            if name not in without:
                flag, switch = name.replace("_", "-"), is_switch(name)
                long = f"--{flag}/--no-{flag}" if switch else f"--{flag}"
                spellings = filter(None, [definition.metadata["short"], long])
                help, metavar = reworded.get(name) or explain(name), None if switch else "X"
                command = click.option(*spellings, default=None, metavar=metavar, help=help)(command)
        return command

    return add


def take_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the settings from a command's options, and give them as typed. One that was not is None."""
    return {name: options.pop(name) for name in DEFINITIONS if name in options}
