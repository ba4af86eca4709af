"""This back end isolates the guest with bubblewrap, on Linux with no container engine.

It has no cgroup, so memory is only measured: what no process maps, such as a memory file, is not counted.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from agentnb import seccomp
from agentnb.protocol.job import SCRATCH
from agentnb.sandbox.backends.handover import by_descriptor
from agentnb.sandbox.backends.interface import Abilities, OnStatus, SandboxSpec, Stream, Unavailable
from agentnb.sandbox.backends.mounts import Environment, kernel_environment
from agentnb.sandbox.backends.process import ProcessStream, spawn

# No --die-with-parent, which follows the thread that started it. The guest leaves when its stdin closes.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"),
    *("--as-pid-1", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
)
_PROCESSORS = "/sys/devices/system/cpu"  # which a container has too. Without it, `lscpu` finds no core
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_AS_NOBODY = (
    "import os, sys; os.setgroups([]); os.setgid(65534); os.setuid(65534); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise Unavailable("Bubblewrap needs Linux.")
        if not (program := shutil.which("bwrap")):
            raise Unavailable(
                "Bubblewrap is not installed. Run `sudo apt install bubblewrap` "
                "or `conda install -c conda-forge bubblewrap`."
            )
        self._program = os.path.realpath(program)
        # Before Linux 5.14, the limit on processes counts all of the user's, inside the sandbox or not.
        linux = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        self.abilities = Abilities(needs_process_limit=linux >= (5, 14))
        spec = SandboxSpec(memory=0, cpus=1, processes=0, scratch=4096, idle=0)
        # With user namespaces of its own, code could mount scratch space that no limit counts.
        for options in (["--disable-userns"], []):
            self._options = options
            with self._launch(spec, kernel_environment(spec), ["/bin/true"]) as trial:
                stderr = trial.communicate()[1].decode(errors="replace").strip()
            if not trial.returncode:
                return
        raise Unavailable(f"Bubblewrap was denied ({stderr}). {_remedy(stderr, self._program)}")

    def start(self, spec: SandboxSpec, progress: OnStatus) -> Stream:
        environment = kernel_environment(spec)
        with by_descriptor() as handover:
            command = spec.command(environment.python)
            return ProcessStream(self._launch(spec, environment, command, int(handover.address)), handover)

    def _launch(
        self, spec: SandboxSpec, environment: Environment, command: list[str], *passed: int
    ) -> "subprocess.Popen[bytes]":
        rules = seccomp.without_key_rings()
        if os.path.isdir(_PROCESSORS):
            environment = replace(environment, mounts=environment.mounts | {_PROCESSORS: _PROCESSORS})
        with _holding(rules or b"") as file, _holding(b"127.0.0.1 localhost\n") as hosts:
            arguments = [
                *([] if os.getuid() else self._giving_up_root(environment)),
                *(self._program, *self._options, *_ISOLATION),
                # Spark looks `localhost` up. Docker writes such a file too.
                *(["--ro-bind-data", str(hosts.fileno()), "/etc/hosts"] if spec.spark else []),
                *_file_system(spec, environment),
                *(["--seccomp", str(file.fileno())] if rules else []),
                *("--chdir", "/", *command),
            ]
            files = [file.fileno(), *passed, *([hosts.fileno()] if spec.spark else [])]
            return spawn(arguments, spec.variables | environment.variables, files)

    def _giving_up_root(self, environment: Environment) -> list[str]:
        """A user namespace would only rename root, which would still own /proc/sys and /dev.

        So a first bubblewrap makes the mounts reachable for the user `nobody`, who starts the real one.
        """
        beside = Path(self._program).parent.parent / "lib"  # conda's build finds its libraries there
        sources = {*environment.mounts.values(), self._program, *map(str, beside.glob("libcap.so*"))}
        layers = {
            **{path: ["--ro-bind", path, path] for path in sources},
            **{path: ["--symlink", target, path] for path, target in environment.links.items()},
        }
        folders = {str(parent) for path in layers for parent in PurePosixPath(path).parents} - {"/", *layers}
        layers |= {path: ["--dir", path] for path in {*folders, "/tmp"}}
        return [
            *(self._program, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"),
            *("--bind", "/proc", "/proc", "--dev", "/dev"),
            *(word for path in sorted(layers) for word in layers[path]),
            *(environment.python, "-I", "-S", "-c", _AS_NOBODY),
        ]


def _remedy(stderr: str, program: str) -> str:
    if "Unknown option" in stderr:
        return "It must be version 0.7 or later. Run `conda install -c conda-forge bubblewrap`."
    if "mount proc" in stderr:
        return "A container masks /proc, so it cannot work in one. Use `--sandbox landlock`."
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        profile = f"profile agentnb-bwrap {program} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor restricts user namespaces. To allow them for this program, run "
            f"`echo 'abi <abi/4.0>, {profile}' | sudo tee /etc/apparmor.d/agentnb-bwrap "
            "| sudo apparmor_parser -r`."
        )
    return (
        "It needs unprivileged user namespaces. Outside a container, run "
        "`sudo sysctl user.max_user_namespaces=15000`. Inside one, use `--sandbox landlock`."
    )


@contextmanager
def _holding(data: bytes) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(data)
        file.seek(0)
        yield file


def _file_system(spec: SandboxSpec, environment: Environment) -> list[str]:
    scratch = {*SCRATCH, *spec.folders}
    # A folder in scratch space that leads to a mount is a mount itself, so that code cannot swap it.
    mount_parents = {
        str(parent)
        for path in (*environment.mounts, *spec.folders)
        for parent in PurePosixPath(path).parents
        if str(parent.parent) in scratch and str(parent) not in {*scratch, *environment.mounts}
    }
    empty = {*mount_parents, *environment.masks, "/dev/pts"} - scratch
    layers = {
        **{path: ["--ro-bind", here, path] for path, here in environment.mounts.items()},
        **{path: ["--symlink", target, path] for path, target in environment.links.items()},
        **{path: ["--tmpfs", path] for path in empty},
        **{path: ["--size", str(spec.scratch), "--tmpfs", path] for path in scratch},
    }
    return [
        *(word for path in sorted(layers) for word in layers[path]),
        *(word for path in (*empty, "/dev", "/") for word in ("--remount-ro", path)),
    ]
