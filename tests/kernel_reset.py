"""Runs inside the shared kernel between tests. It keeps only the libraries' imports and the warm sandbox."""

import gc
import importlib
import os
import sys

from agentnb.settings import AgentNB


def reset(shell, folder, variables):
    """Afterwards the shell is empty, and `%load_ext agentnb` sets the extension up anew."""
    for hooks in (
        *shell.events.callbacks.values(),
        *(shell.input_transformers_cleanup, shell.ast_transformers, shell.configurables),
    ):
        hooks[:] = [hook for hook in hooks if not _is_the_extensions(hook)]
    shell.extension_manager.loaded.discard("agentnb")
    shell.config.pop("AgentNB", None)
    AgentNB.clear_instance()
    shell.reset(new_session=True)
    shell.history_manager.output_hist_reprs.clear()
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(os.getcwd() + os.sep):
            del sys.modules[name]
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    importlib.invalidate_caches()
    gc.collect()


def _is_the_extensions(hook):
    return str(getattr(hook, "__module__", "")).startswith(
        ("agentnb.notebook", "agentnb.cell", "agentnb.settings")
    )
