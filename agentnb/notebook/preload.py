"""What the first agent cell would wait for, done while the user is at work in other cells."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from agentnb.settings import Settings

_MODULES = ("agentnb.notebook.commands.dispatch", "agentnb.notebook.widgets")


def prepare(is_busy: Callable[[], bool]) -> None:
    """Sends nothing and starts nothing. Whatever fails here fails again in that cell, which can say why."""
    with suppress(Exception):
        for module in _MODULES:
            import_module(module)

        from agentnb.record import Run
        from agentnb.render.html import run_html
        from agentnb.steps.entry import Entry
        from agentnb.validation import validator
        from agentnb.values.describing.describe import describe
        from agentnb.values.table import table_or_array

        validator(Entry)
        run_html(Run(""))
        if "pandas" in sys.modules:
            table = import_module("pandas").DataFrame({"text": ["a"] * 4, "number": range(4)})
            describe(table, sample=True, profile=True)
            table_or_array(table).at(0).series.to_arrow()
    # This second of work would slow a replay that runs meanwhile, and only a user with a model needs it.
    with suppress(Exception):
        if not _has_a_model():
            return
        idle = 0
        while idle < 2:  # one look might fall between two cells of Run All
            time.sleep(0.1)
            idle = 0 if is_busy() else idle + 1
        for module in ("docker", "openai", "httpcore2"):
            import_module(module)


def _has_a_model() -> bool:
    """Someone who only uses `%%check` has none."""
    settings = Settings.load()
    variables = (os.environ.get(name) for name in (settings.api_key_env, "OPENAI_BASE_URL"))
    return bool(settings.base_url or settings.api_key_command or any(variables))
