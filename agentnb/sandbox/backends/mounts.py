"""Find the parts of this machine that a sandbox needs, to have the kernel's own Python and libraries.

A shared library that is found only through LD_LIBRARY_PATH is not among them.
"""

import os
import shutil
import site
import sys
from dataclasses import dataclass
from pathlib import Path

from agentnb.sandbox.backends.interface import TOOLS, SandboxSpec
from agentnb.settings import working_folder
from agentnb.values.packing.pack import library_folders

# Not all of /usr or /etc: projects live in /usr/src, and credentials in /etc.
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local/lib"),
    *("/usr/share/zoneinfo", "/usr/share/fonts", "/usr/share/ca-certificates"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/fonts"),
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)
_BESIDE_PYTHON = (
    "lib",
    "lib64",
    "share/zoneinfo",
    "share/proj",
    "share/gdal",
    "ssl/cacert.pem",
    "ssl/cert.pem",
)


@dataclass(frozen=True)
class Environment:
    python: str
    mounts: dict[str, str]  # path inside → path here; all read-only
    links: dict[str, str]  # path inside → target
    masks: list[str]  # folders within the mounts that must look empty
    variables: dict[str, str]


def kernel_environment(spec: SandboxSpec) -> Environment:
    # A venv may hold a copy of the interpreter, which finds nothing without the rest of the venv.
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    libraries = [folder.resolve() for folder in library_folders()]
    prefixes = {Path(sys.base_prefix).resolve(), Path(sys.base_exec_prefix).resolve()}
    links = {path: os.readlink(path) for path in ("/bin", "/lib", "/lib64") if os.path.islink(path)}
    java = _java_home() if spec.spark else None
    wanted = [
        *(Path(path) for path in _SYSTEM if path not in links),
        *(prefix / part for prefix in prefixes for part in _BESIDE_PYTHON),
        python,
        *_link_targets(libraries),
        *(_java_files(java) if java else ()),
    ]
    present = {path for path in wanted if path.exists()}
    roots = {path for path in present if present.isdisjoint(path.parents)}

    # The base interpreter's packages, where the kernel does not see them, and a project that lies in a mount.
    foreign = {Path(folder).resolve() for folder in site.getsitepackages(list(map(str, prefixes)))}
    masks = {
        folder
        for folder in (*foreign, Path(working_folder()), Path.home())
        if folder.is_dir()
        and folder not in libraries
        and not {*roots, *libraries}.isdisjoint(folder.parents)
        and not any(path.is_relative_to(folder) for path in (*present, *libraries))
    }
    mounts = {str(path): str(path) for path in sorted({*roots, *libraries})}
    return Environment(
        python=str(python),
        mounts=mounts | {f"{TOOLS}/{Path(tool).name}": tool for tool in spec.tools},
        links=links,
        masks=sorted(map(str, masks)),
        variables={
            "PYTHONPATH": ":".join(map(str, libraries)),
            "PATH": f"{TOOLS}:{python.parent}:/usr/bin:/bin",
            # With no Java, one on PATH that lacks its settings must not be tried.
            **({"JAVA_HOME": str(java or TOOLS)} if spec.spark else {}),
        },
    )


def _link_targets(libraries: list[Path]) -> set[Path]:
    """With uv's `--link-mode symlink`, each package's files are links into one folder of its cache."""
    links = (
        path for folder in libraries for path in folder.glob("*.dist-info/METADATA") if path.is_symlink()
    )
    targets = {link.resolve().parent.parent for link in links}
    return {target for target in targets if target.parent.name.startswith("archive-v")}


def _java_home() -> Path | None:
    """Find the Java that Spark would use in the kernel."""
    home = os.environ.get("JAVA_HOME")
    program = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    found = Path(program).resolve().parent.parent if program else None
    # Only a real one: above a version manager's shim lies something else.
    return found if found and (found / "lib/modules").is_file() else None


def _java_files(home: Path) -> list[Path]:
    """Debian and Fedora link these from /etc, where others beside them hold passwords."""
    settings = (
        *("lib/jvm.cfg", "lib/tzdb.dat", "lib/security/default.policy", "conf/logging.properties"),
        *("conf/security/java.security", "conf/security/java.policy"),
    )
    needed = [*(home / name for name in settings), *home.glob("conf/security/policy/*/*.policy")]
    return [home / "bin", home / "lib", *(path.resolve() for path in needed)]
