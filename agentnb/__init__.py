"""Write a task and its tests; get back code that was seen to pass them in a sandbox."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentnb.errors import AgentError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from agentnb.api import produce, solve
    from agentnb.checks import expect
    from agentnb.record import Run

__all__ = ["AgentError", "Run", "expect", "produce", "solve"]

# Loaded on first use: this file also runs inside the sandbox, which lacks most of the package.
_HOMES = {"Run": "record", "expect": "checks", "produce": "api", "solve": "api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentnb' has no attribute {name!r}")
    return getattr(import_module(f"agentnb.{_HOMES[name]}"), name)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext agentnb`."""
    from agentnb.notebook.magic import register

    register(shell)
