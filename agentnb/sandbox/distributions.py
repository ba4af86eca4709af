"""Which of the kernel's distributions a built image gets."""

import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from types import FunctionType, ModuleType

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from agentnb.sandbox.backends.interface import Pins
from agentnb.sandbox.modules import Place, is_installed, places_of
from agentnb.values.packing.pack import library_folders

# `agentnb` on PyPI is someone else's. The others put names in every notebook.
_NEVER = ("agentnb", "jupyter-agentnb", "ipython", "ipykernel")
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def imported() -> Iterator[str]:
    """The modules that the variables of the notebook, or of a script, come from."""
    variables = vars(sys.modules["__main__"])
    for name, value in list(variables.items()) if variables.keys() & {"get_ipython", "__file__"} else ():
        if not name.startswith("_"):
            if issubclass(kind := type(value), ModuleType):
                yield str(inspect.getattr_static(value, "__name__", ""))
            else:
                yield str((value if issubclass(kind, type | FunctionType) else kind).__module__)


def pins_for(modules: Iterable[str]) -> Pins:
    """For each distribution behind these modules: its pin, and then those of all that it requires."""
    names = dict.fromkeys(module.partition(".")[0] for module in modules)
    owners = dict.fromkeys(owner for name in names for owner in _owners_of(name))
    return tuple(filter(None, (tuple(dict.fromkeys(_pins(owner, {""}, set()))) for owner in owners)))


def _owners_of(name: str) -> list[str]:
    """A module beside the notebook has none, even if it hides one that is installed."""
    if not any(map(is_installed, places_of(name))):
        return []
    return _owners(tuple((folder, folder.stat().st_mtime_ns) for folder in library_folders())).get(name, [])


@lru_cache(maxsize=1)
def _owners(stamps: object) -> Mapping[str, list[str]]:
    """It reads every distribution's list of files, so it is kept until one is installed."""
    return metadata.packages_distributions()


def records_of(places: list[Place]) -> Iterator[tuple[str, bytes]]:
    """The name and version of the distributions that these belong to, since many ask for them on import."""
    owners = {owner for at, _ in places for owner in _owners_of(at.parts[0].removesuffix(".py"))}
    projects = {folder.as_uri() for _, path in places for folder in (path, *path.parents)}
    for found in metadata.distributions() if places else ():
        url = json.loads(found.read_text("direct_url.json") or "{}").get("url", "").rstrip("/")
        if url in projects or (owners and found.name in owners):
            folder = f"{canonicalize_name(found.name).replace('-', '_')}-{found.version}.dist-info"
            yield f"{folder}/METADATA", f"Name: {found.name}\nVersion: {found.version}\n".encode()


def is_from_index(name: str) -> bool:
    return bool(owners := _owners_of(name)) and all(map(_indexed, owners))


def _indexed(name: str) -> metadata.Distribution | None:
    """Under the name of one from a path, a URL, conda or the system, an index may have a stranger's code."""
    with suppress(metadata.PackageNotFoundError):
        found = metadata.distribution(name)
        installer = (found.read_text("INSTALLER") or "").strip().partition(" ")[0].lower()
        is_direct = found.read_text("direct_url.json") or canonicalize_name(name) in _NEVER
        if installer in ("pip", "uv", "poetry", "pdm", "uv-pixi") and not is_direct:
            return found
    return None


def _pins(name: str, extras: set[str], seen: set[object]) -> Iterator[str]:
    """pip must not resolve the requirements itself, or it would fetch a private one by its name."""
    if (key := (canonicalize_name(name), *sorted(extras))) in seen or not (found := _indexed(name)):
        return
    seen.add(key)
    yield f"{key[0]}=={found.version}"
    for line in found.requires or ():
        with suppress(InvalidRequirement):
            needed = Requirement(line)
            if not needed.marker or any(needed.marker.evaluate(_LINUX | {"extra": e}) for e in extras):
                yield from _pins(needed.name, {"", *needed.extras}, seen)
