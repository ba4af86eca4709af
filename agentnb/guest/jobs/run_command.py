"""Lay out a writable copy of a repository with the edits in it, and run its check in a shell."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from agentnb.guest.jobs.workspace import SetupError, Workspace
from agentnb.protocol.run_command import CHECKOUT, LINK, Case, CommandReport, RunCommand
from agentnb.text.phrases import abridge
from agentnb.values.packing.pack import library_folders

_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
_PLUGIN = "agentnb_log"
_MOST_MESSAGES, _LONGEST_MESSAGE = 50, 3000
_WORST_LAST = ("unrun", "passed", "skipped", "failed")


def run_command(job: RunCommand, workspace: Workspace, _: object) -> CommandReport:
    checkout, venv = workspace.scratch / Path(CHECKOUT).name, workspace.scratch / "agentnb-python"
    try:
        _lay_out(job, workspace.blob(job.files_key), checkout)
        variables = _make_python(job, checkout, venv)
    except OSError as error:
        raise SetupError(f"The sandbox cannot hold the repository: {error}. Raise `memory`.") from None
    workspace.laid_out()
    stamps = {path: _stamp(checkout / path) for path, _, _ in job.files}
    status = None
    with suppress(subprocess.TimeoutExpired):  # the supervisor kills what is left
        folder = Path(checkout, job.folder)
        status = subprocess.call(job.command, shell=True, cwd=folder, env=variables, timeout=job.seconds)
    rewritten = [path for path, stamp in stamps.items() if _stamp(checkout / path) != stamp]
    return _read_log(status, rewritten, checkout, venv)


def _lay_out(job: RunCommand, blob: memoryview, checkout: Path) -> None:
    Path(checkout, job.folder).mkdir(parents=True)
    start = 0
    for name, size, mode in job.files:
        path, data = Path(checkout, name), blob[start : start + size]
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == LINK:
            path.symlink_to(os.fsdecode(bytes(data)))
        else:
            path.write_bytes(data)
            path.chmod(mode & 0o777)
        start += size
    for name, edited in job.edits.items():
        Path(checkout, name).parent.mkdir(parents=True, exist_ok=True)
        Path(checkout, name).write_bytes(edited)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = path.lstat()
        return facts.st_ctime_ns, facts.st_size
    return None


def _make_python(job: RunCommand, checkout: Path, venv: Path) -> dict[str, str]:
    """Make a virtual environment over the sandbox's libraries, so that the check may set PYTHONPATH."""
    python, programs, scripts = Path(sys.executable).resolve(), venv / "bin", venv / "scripts"
    for folder in (venv / _PACKAGES, programs, scripts):
        folder.mkdir(parents=True)
    (venv / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    for name in ("python", "python3", f"python3.{sys.version_info.minor}"):
        (programs / name).symlink_to(python)
    lines = [
        *(str(Path(checkout, root)) for root in job.import_roots),
        *(f"import site; site.addsitedir({str(folder)!a})" for folder in library_folders()),
    ]
    (venv / _PACKAGES / "agentnb.pth").write_text("\n".join(lines))
    (venv / _PACKAGES / f"{_PLUGIN}.py").write_text(job.plugin)
    for entry in entry_points(group="console_scripts"):
        script = (programs if entry.name == "pytest" else scripts) / Path(entry.name).name
        script.write_text(
            f"#!{programs}/python\nimport pkgutil, sys\nif __name__ == '__main__':\n"
            f"    sys.exit(pkgutil.resolve_name('{entry.module}:{entry.attr}')())\n"
        )
        script.chmod(0o755)
    # The project's pytest plugins should load, as they do outside.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONPATH"))}
    return inherited | {
        "PATH": f"{programs}:{os.environ.get('PATH', os.defpath)}:{scripts}",
        "PYTEST_PLUGINS": _PLUGIN,
        "PYTEST_ADDOPTS": "--tb=short",
        "PYTHONUNBUFFERED": "1",
        "NO_COLOR": "1",
    }


def _read_log(status: int | None, rewritten: list[str], checkout: Path, venv: Path) -> CommandReport:
    """Read what the plugin logged. A test that is reported twice keeps its worst outcome."""
    log = venv / _PACKAGES / f"{_PLUGIN}.jsonl"
    events = [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []
    cases: dict[str, Case] = {}
    check_files, running, failures = [], set(), 0
    for event in events:
        match event:
            case {"event": "check_files", "files": files}:
                check_files += _in_repository(files, checkout)
            case {"event": "collected", "names": names}:
                cases |= {name: Case(name, "unrun") for name in names if name not in cases}
            case {"event": "running", "name": name}:
                running.add(name)
            case {"event": "outcome", "name": name, "outcome": outcome, "message": message}:
                running.discard(name)
                failures += outcome == "failed"
                message = abridge(message, _LONGEST_MESSAGE) if failures <= _MOST_MESSAGES else ""
                case = Case(name, outcome, message, _in_repository(event["skipped_in"], checkout))
                cases[name] = max(cases.get(name, case), case, key=lambda c: _WORST_LAST.index(c.outcome))
    why = (
        "It was still running when the check timed out." if status is None else "The process ended during it."
    )
    cases |= {name: Case(name, "failed", why) for name in running}
    counts = Counter(event["event"] for event in events)
    report = CommandReport(
        status=status, cases=list(cases.values()), check_files=check_files, rewritten=rewritten
    )
    return replace(report, sessions=counts["start"], unfinished=counts["start"] - counts["finish"])


def _in_repository(files: Iterable[str], checkout: Path) -> list[str]:
    return [file.removeprefix(f"{checkout}/") for file in files if file.startswith(f"{checkout}/")]
