"""Decide which files a model may change. Whatever decides the check's verdict is not among them."""

import os
import posixpath
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from functools import cache, cached_property
from importlib.machinery import PathFinder

from agentnb.protocol.run_command import LINK
from agentnb.values.packing.pack import library_folders
from agentnb.verifiers.repo.tree import Tree, parents

_TEST_FOLDERS = {"test", "tests", "testdata", "__tests__", "__snapshots__"}
_TESTS = (
    *("test_*", "*_test.*", "test.*", "tests.*", "*.test.*", "*.spec.*"),
    *("*.tftest.*", "*.tofutest.*", "*.rego", "*.sentinel"),
)
_CONFIGURATION = (
    *("conftest.py", "pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py"),
    *("mypy.ini", "ruff.toml", "makefile", "gnumakefile", "package.json"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.dist-info", "*.egg-info", "*.pyc"),
)
_SCRIPTS = (".py", ".sh", ".jq")


@dataclass(frozen=True)
class EditPolicy:
    tree: Tree
    allowed: Collection[str] = ()  # globs from the root; none means everything
    protected: Collection[str] = ()  # globs from the root
    check_files: Collection[str] = ()  # the files that the check names, or takes its tests from

    def refusal(self, path: str) -> str:
        """Say why `path` may not be written, or return "" if it may."""
        if why := self._impossible(path):
            return why
        if any(matches(path, glob) for glob in self.protected):
            return "it is protected (--protect)"
        globs = [glob for glob in self.allowed if matches(path, glob)]
        if self.allowed and not globs:
            return f"only {', '.join(self.allowed)} may be edited"
        # `--edit '*.py'` does not mean the tests; `--edit 'tests/*'` does.
        if path in globs or (_guarded(path) and any(map(_guarded, globs))):
            return ""
        if why := _guarded(path):
            return why
        if path in self.check_files:
            return "it is part of the check"
        if path not in self.tree.files and (module := self._shadowed(path)):
            return f"it would take the place of the module `{module}`"
        return ""

    @cached_property
    def editable(self) -> list[str]:
        return [path for path in self.tree.files if not self.refusal(path)]

    def _impossible(self, path: str) -> str:
        tree, parts = self.tree, path.split("/")
        if parts[0] in ("", ".", "..", "~") or ".git" in map(str.lower, parts) or parts[0].endswith(":"):
            return "it is outside the work tree"
        if any(folder in tree.nested for folder in parents(path)):
            return "it belongs to a submodule"
        if re.search(r'["\\]', path) or not path.isprintable() or max(map(len, parts)) > 200:
            return "its name cannot go in a patch"
        if path in tree.files:
            if tree.files[path].mode == LINK:
                return "it is a symbolic link"
            return "it is not UTF-8 text" if tree.text(path) is None else ""
        for folder in parents(path):
            there = tree.root / folder
            if folder in tree.files or there.is_symlink() or there.is_file():
                return f"{folder} is a link or a file, not a folder"
        if path in tree.folders or os.path.lexists(tree.root / path):
            return "it is a folder, or a file that was not copied"
        return ""

    def _shadowed(self, path: str) -> str:
        """Name the library, or the part of the check, that this new file would hide from an `import`."""
        if not path.endswith(".py"):
            return ""
        own = {posixpath.basename(file).removesuffix(".py") for file in self.check_files}
        for new in (path, *parents(path)):
            folder, name = posixpath.split(new.removesuffix(".py"))
            if new in self.tree.folders or name == "__init__":
                continue
            in_package = posixpath.join(folder, "__init__.py") in self.tree.files
            if name in own or (
                not (in_package and folder not in ("", self.tree.folder)) and _installed(name)
            ):
                return name
        return ""


def matches(path: str, glob: str) -> bool:
    """As in git's pathspecs, `*` crosses folders, and a folder stands for all that is in it."""
    spellings = (glob, glob.replace("**/", ""), f"{glob}/*")
    return glob in (".", path) or any(fnmatchcase(path, spelling) for spelling in spellings)


@cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


def _guarded(path: str) -> str:
    parts = path.lower().split("/")
    if _TEST_FOLDERS.intersection(parts) or _pattern(_TESTS).match(parts[-1]):
        return "it is a test"
    if any(_pattern(_CONFIGURATION).match(part) or (part.startswith(".") and part != ".") for part in parts):
        return "it is configuration that the check may read"
    return ""


def _installed(name: str) -> bool:
    libraries = [str(folder) for folder in library_folders()]
    return name in sys.stdlib_module_names or bool(PathFinder.find_spec(name, libraries))


def named_by(check: str, tree: Tree) -> set[str]:
    """Find the files that the command names, and the scripts that its shell scripts and Makefile name."""
    words = _words(check)
    named = {tree.from_here(word) for word in words} | _files(
        ["Makefile" if word == "make" else word for word in words], tree
    )
    unread = list(named)
    while unread:
        text = tree.text(path := unread.pop()) or ""
        if path.endswith((".sh", "Makefile")) or re.match(r"#!.*\b(ba|z)?sh\b", text):
            scripts = {path for path in _files(_words(text), tree) if path.endswith(_SCRIPTS)}
            unread += scripts - named
            named |= scripts
    return named


def _words(command: str) -> list[str]:
    modules = [name.replace(".", "/") for name in re.findall(r"\s-m\s*([\w.]+)", command)]
    quoted = [text for _, text in re.findall(r"""(["'])(.+?)\1""", command)]
    files = [f"{module}{ending}" for module in modules for ending in (".py", "/__main__.py")]
    return [*re.findall(r"[\w./+@-]+", command), *quoted, *files]


def _files(words: Iterable[str], tree: Tree) -> set[str]:
    """A command may change its folder, so a name that is not found from here is sought by its ending."""
    found = set()
    for word in set(words):
        if tree.from_here(word) in tree.files:
            found.add(tree.from_here(word))
        elif "." in (ending := "/" + word.lstrip("./")) or word.startswith("./"):
            found.update(path for path in tree.files if f"/{path}".endswith(ending))
    return found
