"""`multiprocessing` keeps its locks and values in /dev/shm, which is the user's. These lie elsewhere."""

import _multiprocessing  # type: ignore[import-not-found]
import ctypes
import mmap
import multiprocessing.heap
from typing import Any

_SEM_T = 32  # bytes
_SemLock: Any = _multiprocessing.SemLock


def use_anonymous() -> None:
    # Not `set_start_method`, which the code could then not call.
    vars(multiprocessing.context)["_default_context"]._default_context = multiprocessing.get_context("fork")
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    _multiprocessing.SemLock = _Anonymous


class _Anonymous(_SemLock):  # type: ignore[misc]
    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        if not unlink:
            raise PermissionError('In this sandbox, only processes started by "fork" can share a lock.')
        memory = mmap.mmap(-1, _SEM_T)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        lock = cls._rebuild(address, kind, maxvalue, None)
        lock.memory = memory
        return lock
