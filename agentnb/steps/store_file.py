"""The one way to change a file in the store, which arrives with a repository and so may hold links."""

import errno
import os
import uuid
from pathlib import Path


def put_in_store(store: Path, name: str | Path, content: bytes | None) -> None:
    """Write the file whole, or delete it if `content` is None. Raise OSError rather than follow a link."""
    path = store / name
    if any((store / folder).is_symlink() for folder in Path(name).parents[:-1]):
        raise OSError(errno.ELOOP, f"{Path(name).parent} leads through a link")
    if content is None:
        return path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        write_new(draft, content)
        draft.replace(path)  # which replaces a link, and not what it points to
    finally:
        draft.unlink(missing_ok=True)


def write_new(path: Path, content: bytes | memoryview) -> None:
    """Create a file and wait for the disk, which may only then say that it is full."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
