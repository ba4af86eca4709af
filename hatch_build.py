"""Builds the Lab extension into the wheel. Without Node.js the rest is still built, with a warning."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_INSTALLED_AT = "share/jupyter/labextensions/jupyter-agentnb"


class LabExtensionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        project, built = root / "labextension", root / "labextension" / "dist"
        # An sdist carries its build, and the times of its files mean nothing.
        ready = _is_whole(built) and ((root / "PKG-INFO").exists() or _is_fresh(built, root))
        if not ready and (problem := _build(project)):
            self.app.display_warning(
                f"Building without the JupyterLab extension: {problem}. The %%agent magic will work, "
                "but there will be no Insert button.\n"
                "To get it, install Node.js 20.19 or later and install agentnb again."
            )
        elif self.target_name == "sdist":
            build_data["artifacts"].append("/labextension/dist")
        else:
            build_data["shared_data"][str(built)] = _INSTALLED_AT


def _is_whole(built: Path) -> bool:
    return any(built.glob("static/remoteEntry.*.js"))


def _is_fresh(built: Path, root: Path) -> bool:
    patterns = ("labextension/*.json", "labextension/src/*", "labextension/style/*", "agentnb/render/*.css")
    sources = (path for pattern in patterns for path in root.glob(pattern))
    return all(path.stat().st_mtime <= (built / "package.json").stat().st_mtime for path in sources)


def _build(project: Path) -> str:
    """What went wrong, if anything."""
    if not (npm := shutil.which("npm")):
        return "npm was not found"
    for command in (["ci", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"]):
        if subprocess.run([npm, *command], cwd=project).returncode:
            return f"`npm {' '.join(command)}` failed"
    return ""
