"""What the first agent cell would wait for, done while the user is at work in other cells."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from agentnb.settings import Settings


def prepare(is_busy: Callable[[], bool]) -> None:
    """Sends nothing and starts nothing. Whatever fails here fails again in that cell, which can say why."""
    with suppress(Exception):
        import_module("agentnb.notebook.commands.dispatch")
        # Under Run All the rest would hold up the first call to the model, and can be done while that writes.
        idle = 0
        while idle < 2:  # one look might fall between two cells
            time.sleep(0.1)
            idle = 0 if is_busy() else idle + 1
        for module in ("docker", "openai", "httpcore2") if _has_a_model() else ():
            import_module(module)
        _warm_up()


def _warm_up() -> None:
    from agentnb.record import Run
    from agentnb.render.html import run_html
    from agentnb.steps.cache import own_source
    from agentnb.steps.entry import Entry
    from agentnb.validation import validator
    from agentnb.values.describing.describe import describe
    from agentnb.values.table import table_or_array

    import_module("agentnb.notebook.widgets")
    validator(Entry)
    run_html(Run(""))
    own_source()
    if "pandas" in sys.modules:
        table = import_module("pandas").DataFrame({"text": ["a"] * 4, "number": range(4)})
        describe(table, sample=True, profile=True)
        table_or_array(table).at(0).series.to_arrow()


def _has_a_model() -> bool:
    """Someone who only uses `%%check` has none."""
    settings = Settings.load()
    variables = (os.environ.get(name) for name in (settings.api_key_env, "OPENAI_BASE_URL"))
    return bool(settings.base_url or settings.api_key_command or any(variables))
