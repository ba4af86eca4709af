"""The filenames of generated code, by which a traceback is traced to its lines, also after pickling."""

import marshal
import uuid
from functools import cache
from types import CodeType
from typing import Any

CODE_FILENAME = "<code>"


@cache
def step_filename() -> str:
    """Name this process's generated code in its pickles, so that a traceback tells one step from another."""
    return f"<step {uuid.uuid4().hex}>"


def is_generated(code: CodeType | None) -> bool:
    return code is not None and code.co_filename.startswith((CODE_FILENAME, "<step "))


def reduce_generated(code: CodeType) -> tuple[Any, ...] | None:
    """cloudpickle would give all code one filename."""
    if not is_generated(code):
        return None
    filename = step_filename() if code.co_filename == CODE_FILENAME else code.co_filename
    return _named_code, (marshal.dumps(code), filename)


def _named_code(marshalled: bytes, filename: str) -> CodeType:
    def renamed(code: CodeType) -> CodeType:
        constants = (renamed(c) if isinstance(c, CodeType) else c for c in code.co_consts)
        return code.replace(co_filename=filename, co_consts=tuple(constants))

    return renamed(marshal.loads(marshalled))
