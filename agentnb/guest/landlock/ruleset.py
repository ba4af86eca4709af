"""Landlock's three system calls. See https://docs.kernel.org/userspace-api/landlock.html."""

import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentnb import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_SOCK, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 9, 1 << 11, 1 << 14, 1 << 15
READ, WRITE = EXECUTE | READ_FILE | READ_DIR, WRITE_FILE | _TRUNCATE
ALL = (1 << 16) - 1 & ~(_MAKE_CHAR | _MAKE_SOCK | _MAKE_BLOCK | _IOCTL_DEV)
_OF_FILES = EXECUTE | READ_FILE | WRITE
_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16, 6: 16, 7: 16, 8: 16}  # how many each version knows
_TCP, _SIGNALS_AND_ABSTRACT_SOCKETS = 0b11, 0b11
_TSYNC = 1 << 3
ALL_THREADS = 8  # the first version that can confine all of a process's threads


def restrict(version: int, rules: Iterable[tuple[str, int]]) -> None:
    """Leave this process, and all that it starts, only these rights at and beneath these paths.

    Before version `ALL_THREADS`, the process's other threads keep theirs.
    """
    handled = (1 << _RIGHTS[version]) - 1
    attributes = struct.pack(
        "QQQ", handled, _TCP * (version >= 4), _SIGNALS_AND_ABSTRACT_SOCKETS * (version >= 6)
    )
    ruleset = linux.system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # which grants nothing
            _allow(ruleset, path, rights & handled)
    linux.forbid_new_privileges()
    linux.system_call(_RESTRICT_SELF, ruleset, _TSYNC * (version >= ALL_THREADS))
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    file = os.open(path, os.O_PATH)
    try:
        if rights := rights if stat.S_ISDIR(os.fstat(file).st_mode) else rights & _OF_FILES:
            linux.system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, file), 0)
    finally:
        os.close(file)


def around(path: Path, masks: list[Path], rights: int) -> Iterator[tuple[str, int]]:
    """Yield rules for all beneath the path but the masks. Landlock has no rule that denies."""
    if path in masks:
        return
    if not any(mask.is_relative_to(path) for mask in masks):
        yield str(path), rights
        return
    with suppress(PermissionError):
        for entry in path.iterdir():
            if not entry.is_symlink():  # a rule would go to its target
                yield from around(entry, masks, rights)
