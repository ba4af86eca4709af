"""What the first agent cell would wait for, done while the user is at work in other cells."""

import sys
from contextlib import suppress
from importlib import import_module

_MODULES = ("agentnb.notebook.commands.dispatch", "docker", "httpx2", "httpcore2", "agentnb.notebook.widgets")


def prepare() -> None:
    """Sends nothing and starts nothing. Whatever fails here fails again in that cell, which can say why."""
    with suppress(Exception):
        for module in _MODULES:
            import_module(module)

        from agentnb.record import Run
        from agentnb.render.html import run_html
        from agentnb.steps.entry import Entry
        from agentnb.values.describe import describe
        from agentnb.values.table import table_or_array
        from agentnb.values.validation import validator

        validator(Entry)
        run_html(Run(""))
        if "pandas" in sys.modules:
            table = import_module("pandas").DataFrame({"text": ["a"] * 4, "number": range(4)})
            describe(table, sample=True, profile=True)
            table_or_array(table).at(0).series.to_arrow()
