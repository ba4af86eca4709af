"""Which notebook a kernel runs, so that those of one folder keep their baselines apart."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from agentnb.text.phrases import digest

SESSION_VARIABLE = "JPY_SESSION_NAME"  # which Jupyter's server, nbconvert and `verify` set


def notebooks(store: str) -> tuple[str, set[str]]:
    """Give digests of the names of this notebook, if that is known, and of the others that exist."""
    if (path := _running()).suffix != ".ipynb":
        return "", set()
    folders = {path.parent, Path(store).parent, Path()}
    return _name(path), {_name(other) for each in folders for other in each.glob("*.ipynb")} - {_name(path)}


def _running() -> Path:
    name = os.environ.get(SESSION_VARIABLE, "")
    with suppress(KeyError, ValueError, psutil.Error):
        starter = psutil.Process(int(os.environ["JPY_PARENT_PID"]))
        command = starter.cmdline()
        if "papermill" in (Path(word).stem for word in command[:3]):
            return Path(next((word for word in command if word.endswith(".ipynb")), ""))
        if starter.environ().get(SESSION_VARIABLE) == name:  # one notebook runs another
            return Path()
    # A kernel keeps the name that it started with, such as Untitled.ipynb, which another may come to have.
    return Path(name if os.path.isfile(name) or os.path.isfile(os.path.basename(name)) else "")


def _name(path: Path) -> str:
    return digest(path.name.replace(".repaired.ipynb", ".ipynb"))
