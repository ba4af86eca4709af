"""The files of this package that a sandbox can import. They go over the stream, so no image contains them."""

import marshal
from base64 import b64encode
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

_GUEST = """
    __init__ errors gc_pause linux seccomp
    cell/__init__ cell/mistakes cell/rewrite cell/statements cell/suite cell/syntax cell/task
    databases/__init__ databases/catalog databases/failures databases/inspecting databases/psycopg_connections
    databases/remote* databases/replies databases/rows databases/sources
    checks/* guest/**/* libraries/* protocol/* record/* review/**/* standins/*
    standins/guest/* text/* values/**/*
"""


@cache
def guest_modules(compiled: bool) -> dict[str, dict[str, str]]:
    """The kernel's own Python takes them `compiled`, which spares it a quarter of its start."""
    package = Path(__file__).parent.parent
    paths = (path for pattern in _GUEST.split() for path in package.glob(f"{pattern}.py"))
    files = {path.relative_to(package.parent).as_posix(): path for path in paths}
    if compiled:
        return {name: {"code": b64encode(_marshalled(path, name)).decode()} for name, path in files.items()}
    return {name: {"source": path.read_text("utf-8")} for name, path in files.items()}


def _marshalled(path: Path, name: str) -> bytes:
    code = SourceFileLoader(name, str(path)).get_code(name)
    assert code
    return marshal.dumps(_named(code, name))


def _named(code: CodeType, name: str) -> CodeType:
    """Tracebacks reach the model, so they name no folder of this machine."""
    inner = (_named(each, name) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=name, co_consts=tuple(inner))
