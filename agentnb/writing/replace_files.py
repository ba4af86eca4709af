"""Change a set of files together, or not at all."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agentnb.steps.store_file import write_new


def replace_files(new: Mapping[Path, memoryview], removed: Collection[Path]) -> None:
    """All is on the disk before any name changes, and an error or an interrupt takes back those that have."""
    with ExitStack() as tidy, ExitStack() as undo:

        def spare_name(path: Path) -> Path:
            folder = next(filter(os.path.isdir, path.parents))  # the path's own may not exist yet
            tidy.callback(_try, os.unlink, spare := folder / f".{uuid.uuid4().hex}.tmp")
            return spare

        drafts = {path: spare_name(path) for path in new}
        for path, draft in drafts.items():
            write_new(draft, new[path])
            if path.is_file():
                shutil.copymode(path, draft)
        for path in removed:
            undo.callback(_try, os.replace, old := spare_name(path), path)
            path.rename(old)
        for path, draft in drafts.items():
            for folder in reversed(path.parents):
                if not folder.is_dir():
                    undo.callback(_try, os.rmdir, folder)
                    folder.mkdir(exist_ok=True)
            if path.is_file():
                undo.callback(_try, os.replace, old := spare_name(path), path)
                _keep(path, old)
            else:
                undo.callback(_try, os.unlink, path)
            draft.replace(path)
        undo.pop_all()


def _keep(path: Path, old: Path) -> None:
    """Where the disk has hard links, a reader never finds the file missing."""
    try:
        os.link(path, old)
    except OSError:
        path.rename(old)


def _try(action: Callable[..., None], *paths: Path) -> None:
    with suppress(OSError):
        action(*paths)
