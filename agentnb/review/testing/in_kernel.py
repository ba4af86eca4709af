"""A pytest session inside the user's own process, which it leaves as it found it."""

import io
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import chdir, contextmanager, redirect_stdout
from typing import Any, TypeVar

from agentnb.cell.syntax import FILENAME
from agentnb.review.testing.runner import MODULE, Runner, within_pytest

T = TypeVar("T")
# What the user has set up for their own pytest is not for a cell's tests.
_ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")  # which `%debug` reads


def with_runner(work: Callable[[Runner], T]) -> T:
    done: list[T] = []
    raised: list[BaseException] = []
    stdout = sys.stdout

    def serve(runner: Runner) -> None:
        try:
            with redirect_stdout(stdout):
                done.append(work(runner))
        except BaseException as error:  # pytest would print it, and carry on
            raised.append(error)

    with (
        _restoring(os.environ, *_ENVIRONMENT, "PYTEST_CURRENT_TEST"),
        _restoring(vars(sys), *_LAST_ERROR),
        _restoring(sys.modules, MODULE),
        _restoring(linecache.cache, FILENAME),
        warnings.catch_warnings(),
        chdir(os.curdir),
        redirect_stdout(io.StringIO()),
    ):
        os.environ.update(_ENVIRONMENT)
        within_pytest(serve, is_interruptible=True)
    if not done:
        raise raised[0] if raised else KeyboardInterrupt  # which pytest takes for its own while it starts
    return done[0]


@contextmanager
def _restoring(mapping: MutableMapping[str, Any], *keys: str) -> Iterator[None]:
    before = {key: mapping[key] for key in keys if key in mapping}
    try:
        yield
    finally:
        for key in keys:
            mapping.pop(key, None)
        mapping.update(before)
