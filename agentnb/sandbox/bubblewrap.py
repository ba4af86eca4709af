"""The bubblewrap back end, for Linux with no container engine."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import PurePosixPath

from agentnb.guest.jobs import SCRATCH
from agentnb.sandbox.backend import LAST_WORDS, Plan, Progress, Stream, Unavailable
from agentnb.sandbox.environment import kernel_environment

# No --die-with-parent, which follows the thread that started it. The guest leaves when its stdin closes.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"),
    *("--as-pid-1", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
)


class Bubblewrap:
    name = "bubblewrap"
    caps_processes = False

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise Unavailable("Bubblewrap needs Linux.")
        if not (program := shutil.which("bwrap")):
            raise Unavailable(
                "Bubblewrap is not installed. Run `sudo apt install bubblewrap` "
                "or `conda install -c conda-forge bubblewrap`."
            )
        # With user namespaces of its own, code could mount scratch space that no limit counts.
        for options in (["--disable-userns"], []):
            self._command = [program, *options]
            trial = [
                *self._command,
                "--ro-bind",
                "/",
                "/",
                *_ISOLATION,
                "--size",
                "4096",
                "--tmpfs",
                "/dev/shm",
                "true",
            ]
            if not (tried := subprocess.run(trial, capture_output=True, text=True)).returncode:
                return
        raise Unavailable(
            f"Bubblewrap was denied ({tried.stderr.strip()}). It needs version 0.7 or later, "
            "and an administrator who allows unprivileged user namespaces."
        )

    def start(self, plan: Plan, progress: Progress) -> Stream:
        environment = kernel_environment(plan)
        scratch = {*SCRATCH, *plan.folders}
        # A folder in scratch space that leads to a mount is a mount itself, so that code cannot swap it.
        ways = {
            str(parent)
            for path in (*environment.mounts, *plan.folders)
            for parent in PurePosixPath(path).parents
            if str(parent.parent) in scratch and str(parent) not in {*scratch, *environment.mounts}
        }
        empty = [*ways, *environment.masks]
        layers = {
            **{path: ["--ro-bind", here, path] for path, here in environment.mounts.items()},
            **{path: ["--symlink", target, path] for path, target in environment.links.items()},
            **{path: ["--tmpfs", path] for path in empty},
            **{path: ["--size", str(plan.scratch), "--tmpfs", path] for path in scratch},
        }
        command = [
            *self._command,
            *_ISOLATION,
            *(word for path in sorted(layers) for word in layers[path]),
            *(word for path in (*empty, "/dev", "/") for word in ("--remount-ro", path)),
            *("--chdir", "/", *plan.command(environment.python)),
        ]
        pipe = subprocess.PIPE
        variables = plan.variables | environment.variables
        # A session of its own, since an interrupt goes to the kernel's whole process group.
        return _Process(
            subprocess.Popen(
                command, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=True
            )
        )


class _Process:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self.handle = str(process.pid)
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._stderr = b""
        self._undertaker = threading.Thread(target=self._attend, daemon=True)
        self._undertaker.start()

    def _attend(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := stderr.read(4096):
                self._stderr = (self._stderr + chunk)[-LAST_WORDS:]
        self._process.wait()

    def read(self, size: int) -> bytes:
        return self._stdout.read(size)

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self._stdin.write(view) :]

    def last_words(self) -> str:
        self._undertaker.join(1)
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        self._stdin.close()
        self._stdout.close()

    def disown(self) -> None:
        with suppress(ValueError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._stdin.fileno())
