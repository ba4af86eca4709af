"""Find a module's source as the kernel's `import` would, but with none of its code run."""

import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from agentnb.values.packing.pack import library_folders

Place = tuple[PurePosixPath, Path]  # a folder or file: its path as `import` sees it, and where it lies
_LINK = "{} is a link, and only the module's own files are copied"


def places_of(name: str) -> list[Place]:
    """Where the kernel has this top-level module. A namespace package can lie in several folders."""
    if not name.isidentifier() or name in ("agentnb", "__main__", *sys.stdlib_module_names):
        return []
    if name in sys.modules:  # read statically, since any attribute would load a lazy module
        file, folders = (inspect.getattr_static(sys.modules[name], a, None) for a in ("__file__", "__path__"))
    elif spec := find_spec(name):
        file, folders = spec.origin, spec.submodule_search_locations
    else:
        return []
    if folders is None:
        found = [(f"{name}{Path(file).suffix}", file)] if file else []
    else:
        found = [*((name, folder) for folder in folders), *_mapped_below(name)]
    return [(PurePosixPath(at), Path(os.path.abspath(path))) for at, path in found if os.path.exists(path)]


def _mapped_below(name: str) -> Iterator[tuple[str, str]]:
    """An editable install by setuptools can put a subpackage anywhere, and only its finder knows where."""
    for finder in sys.meta_path:
        if finder.__module__.startswith("__editable__"):
            for module, path in getattr(sys.modules[finder.__module__], "MAPPING", {}).items():
                if module.startswith(f"{name}."):
                    suffix = "" if os.path.isdir(path) else ".py"
                    yield module.replace(".", "/") + suffix, path + suffix


def is_installed(place: Place) -> bool:
    return not set(library_folders()).isdisjoint(place[1].parents)


def files_of(places: Iterable[Place]) -> dict[PurePosixPath, Path | str]:
    """Each module's source file, or else why it has none that may be copied."""
    files: dict[PurePosixPath, Path | str] = {}
    for at, path in places:
        # In its strict mode, setuptools makes a tree of links to the sources.
        is_tree = path.is_file() or any(part.startswith("__editable__.") for part in path.parts)
        for target, found in _walk(at, path, None if is_tree else path.resolve()):
            if not isinstance(files.get(target), Path):
                files[target] = found
    return files


def _walk(at: PurePosixPath, path: Path, home: Path | None) -> Iterator[tuple[PurePosixPath, Path | str]]:
    stem = at.name.partition(".")[0]
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if entry.is_symlink() and os.path.isfile(entry / "__init__.py"):
                yield at / entry.name / "__init__.py", _LINK.format(entry)
            elif entry.name[0] != "." if entry.is_file() else _is_importable(entry):
                yield from _walk(at / entry.name, entry, home)
    elif path.suffix in (".so", ".pyd", ".pyc") and stem.isidentifier():
        yield at.with_name(f"{stem}.py"), f"{path} is compiled, and only Python source is copied"
    elif path.suffix == ".py":
        real = path.resolve()
        is_inside = real.suffix == ".py" and (not home or real.is_relative_to(home))
        yield at, path if is_inside else _LINK.format(path)


def _is_importable(folder: Path) -> bool:
    return folder.name.isidentifier() and folder.name != "__pycache__" and not folder.is_symlink()


def module_at(path: PurePosixPath | str) -> str:
    return str(path).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
