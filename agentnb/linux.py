"""Make the system calls that Python lacks. Portable builds, such as conda's, have no memory files."""

import ctypes
import fcntl
import os
import struct
from functools import cache

from agentnb import seccomp

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_TSYNC = 1, 1
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_SETPIPE_SZ, _F_ADD_SEALS = 1031, 1033
NO_SHRINKING, NO_CHANGE = 0b0010, 0b1111  # seals


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def set_dumpable(dumpable: bool) -> None:
    """Processes of the same user cannot trace or read one that is not dumpable."""
    _checked(_libc().prctl(_PR_SET_DUMPABLE, int(dumpable), 0, 0, 0))


def system_call(number: int | None, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments))
    return _checked(_libc().syscall(*words))


def forbid_new_privileges() -> None:
    _checked(_libc().prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))


def drop_capabilities() -> None:
    """With no new privileges, not even root gets them back by running a program."""
    forbid_new_privileges()
    _checked(_libc().capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))


def adopt_orphans() -> None:
    _checked(_libc().prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def signal_when_orphaned(number: int) -> None:
    _checked(_libc().prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0))


def filter_calls(program: bytes) -> None:
    """Apply a seccomp filter for good, to every thread of this process and to all that it starts."""
    forbid_new_privileges()
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    if system_call(seccomp.number("seccomp"), _SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_TSYNC, header):
        raise OSError("a thread could not take the system call filter")


def memory_file() -> int:
    return _checked(_libc().memfd_create(b"agentnb", _MFD_CLOEXEC | _MFD_ALLOW_SEALING))


def seal(file: int, seals: int) -> None:
    fcntl.fcntl(file, _F_ADD_SEALS, seals)


def widen(pipe: int, size: int) -> None:
    fcntl.fcntl(pipe, _F_SETPIPE_SZ, size)
