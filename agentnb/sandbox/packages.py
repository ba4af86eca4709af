"""What a run's sandbox gets beyond its own libraries, and what to tell the user when that is too little."""

import ast
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from agentnb.cell.syntax import tree_of
from agentnb.errors import AgentError
from agentnb.libraries.options import Option
from agentnb.protocol.job import MODULES_FOLDER, Sources
from agentnb.sandbox import distributions
from agentnb.sandbox.add_ons import PackedAddOn
from agentnb.sandbox.backends import images
from agentnb.sandbox.backends.interface import Libraries, Pins
from agentnb.sandbox.modules import Place, files_of, is_installed, module_at, places_of
from agentnb.sandbox.uploads import fingerprint
from agentnb.settings import MB, size_text

MOST_BYTES = 16 * MB
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'")  # which may be a submodule
_NO_FILE = re.compile(rf"{MODULES_FOLDER}/([^'\"\n:]+)")


@dataclass(frozen=True)
class Packages:
    names: tuple[str, ...] = ()  # the setting
    libraries: Libraries = "kernel"
    places: tuple[Place, ...] = ()  # of those that are copied
    sources: Sources = field(default_factory=Sources)
    left_out: tuple[tuple[str, str], ...] = ()  # a module in them, and why
    pins: Pins = ()
    add_ons: tuple[PackedAddOn, ...] = ()
    withheld: tuple[PackedAddOn, ...] = ()  # those that would take text along

    @property
    def digest(self) -> str:
        own = [add_on for add_on in self.add_ons if add_on.digest]
        return fingerprint([repr((self.sources, self.pins, *own)).encode()])

    @property
    def options(self) -> list[Option]:
        return [add_on.option for add_on in self.add_ons]

    def lacking(self, error: str) -> str:
        """If this error is for something that the notebook has, say what and how to grant it."""
        for module in [*_NO_MODULE.findall(error), *(f"{m}.{name}" for name, m in _NO_NAME.findall(error))]:
            with suppress(OSError):
                if advice := self._how_to_import(module):
                    return f"the sandbox lacks `{module}`, which the notebook has. {advice}"
        for missed in map(posixpath.normpath, _NO_FILE.findall(error)):
            for at, path in () if self._has(missed) else self.places:
                if os.path.exists(file := os.path.relpath(path / posixpath.relpath(missed, at))):
                    shown = f'"{file}"' if " " in file else file
                    return f"your module reads {file}, and only its code is copied. Add `--file {shown}`"
        for add_on in self.withheld:
            if f"has no attribute '{add_on.name}'" in error:
                code = add_on.own[0].__name__
                return f"your `{add_on.name}` would take text of the notebook along. Add `-i {code}`"
        return ""

    def _has(self, path: str) -> bool:
        laid = (*self.sources.files, *self.sources.granted)
        return any(PurePosixPath(name).is_relative_to(path) for name, _ in laid)

    def _how_to_import(self, module: str) -> str:
        name = module.partition(".")[0]
        if why := dict(self.left_out).get(module):
            where = "in the kernel's environment, and not editable"
            return f"{why}. Install `{name}` {where if self.libraries == 'kernel' else 'in your own `image`'}"
        places = [place for place in places_of(name) if self.libraries != "kernel" or not is_installed(place)]
        if not any(f"{module_at(at)}.".startswith(f"{module}.") for at in files_of(places)):
            return ""
        for pins in distributions.pins_for([name]) if self.libraries == "built" else ():
            if why := images.failures.get(pins):
                return f"pip could not add it to the image:\n{why}\nMend pip's index, and restart the kernel"
        if name in self.names:  # so the code has kept itself from it
            return ""
        names = ",".join(sorted([*self.names, name]))
        advice = f'Add `--packages {names}`, or for every cell run `%config AgentNB.packages = "{names}"`'
        is_library = self.libraries == "image" and any(map(is_installed, places))
        return advice + ". If it has compiled parts, install it in your `image`" * is_library


def gather(
    names: Sequence[str], libraries: Libraries, files: Sequence[str] = (), imported: Iterable[str] = ()
) -> Packages:
    """Read the named modules as they are now. `files` are the granted ones. Raises AgentError."""
    places = [place for name in names for place in _to_copy(name, libraries)]
    sources, left_out = {}, {}
    try:
        found = files_of(places)
        _refuse_unfit(places, {str(at): file for at, file in found.items()})
        for at, file in found.items():
            if isinstance(file, Path):
                sources[str(at)] = file.read_bytes()
            else:  # with no file at all, a package that lacks `__init__.py` would import as an empty one
                left_out[module_at(at)] = file
                sources[str(at)] = b"raise ModuleNotFoundError(f'No module named {__name__!r}')"
    except OSError as error:
        raise AgentError(f"`packages`: cannot read {error.filename}: {error.strerror}.") from None
    if libraries != "kernel":
        sources |= distributions.records_of(places)
    pins: Pins = ()
    if libraries == "built":
        wanted = distributions.pins_for([*names, *_imported_by(sources.values()), *imported])
        pins = tuple(group for group in wanted if group[0].partition("==")[0] not in images.LIBRARIES)
    copied = Sources(tuple(sources.items()), tuple(dict(_beside(places, files)).items()))
    return Packages(tuple(names), libraries, tuple(places), copied, tuple(left_out.items()), pins)


def _to_copy(name: str, libraries: Libraries) -> list[Place]:
    """What is installed is left to a sandbox that has it whole, with its data and compiled parts."""
    if not (places := places_of(name)):
        raise AgentError(
            f"`packages` names `{name}`, and the notebook has no such module of yours. Give its name as "
            "`import` takes it. It must be installed, or lie beside the notebook or on `sys.path`."
        )
    has_it = libraries == "kernel" or (libraries == "built" and distributions.is_from_index(name))
    return [place for place in places if not (has_it and is_installed(place))]


def _refuse_unfit(places: list[Place], files: dict[str, Path | str]) -> None:
    for at, path in places:
        name = module_at(at.parts[0]).partition(".")[0]
        own = files.get(f"{name}.py") or files.get(f"{name}/__init__.py")
        if isinstance(own, str) or not any(module_at(file).partition(".")[0] == name for file in files):
            raise AgentError(f"`packages` names `{name}`, but {own or f'{path} holds no Python source'}.")
    sizes = {at: file.stat().st_size for at, file in files.items() if isinstance(file, Path)}
    if (size := sum(sizes.values())) > MOST_BYTES:
        raise AgentError(
            f"The modules of `packages` have {size_text(size)} of source, over the limit of "
            f"{size_text(MOST_BYTES)}. The largest file is {files[max(sizes, key=sizes.__getitem__)]}. "
            "Name fewer, or install one where the sandbox has it."
        )


def _beside(places: list[Place], files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Where a module finds a granted file, if it starts from its own `__file__`."""
    for at, path in places:
        for file in files:
            with suppress(ValueError):  # another drive
                seen = posixpath.normpath(at / Path(os.path.relpath(file, path)).as_posix())
                if not (seen.startswith("../") or seen.endswith(".py")):
                    yield seen, file


def _imported_by(sources: Iterable[bytes]) -> Iterator[str]:
    for node in (node for source in sources for node in ast.walk(tree_of(source.decode(errors="replace")))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
