import psutil
import pytest

from tests.conftest import require
from tests.sandbox.container import INSIDE

MB = 2**20
SLEEPERS = """
import os, time
for _ in range(400):
    if not os.fork():
        time.sleep(30)
        os._exit(0)
time.sleep(30)
"""
THREADS = """
import threading, time
for _ in range(400):
    threading.Thread(target=time.sleep, args=(30,)).start()
time.sleep(30)
"""
SPREAD = """
import os, time
for _ in range(4):
    if not os.fork():
        break
hoard = b"x" * 100 * 2**20
time.sleep(30)
"""
NAP = "import ctypes\ndef nap():\n    ctypes.PyDLL(None).sleep(600)  # with the GIL held\nnap()"
FILL = "with open({!r}, 'wb') as file:\n    for _ in range(1000):\n        file.write(bytes(2**20))"
CASES = {
    # First, since a change of `memory` costs a new sandbox and all the tests below share one.
    "processes": (SLEEPERS, {"memory": "2GB"}, "processes", "`cpus`"),
    "endless loop": ("while True: pass", {"timeout": 1}, "Timed out", "user must raise `timeout`"),
    "sleep": (NAP, {"timeout": 1}, "Timed out after 1 s on 2 cores", "at line 3 of the code"),
    "stopping itself": ("import os\nos.kill(os.getpid(), 19)", {}, "Exited early", "must not exit"),
    "memory": ("hoard = [b'x' * 2**20 for _ in range(3000)]", {}, "256 MB", "`memory`"),
    "memory across forks": (SPREAD, {}, "256 MB", "`memory`"),
    "threads": (THREADS, {}, "threads", "`cpus`"),
    "scratch": (FILL.format("big"), {}, "scratch disk", "`memory`"),
    "shared memory": (FILL.format("/dev/shm/big"), {}, "scratch disk", "`memory`"),
    "printing": ("for _ in range(200_000): print('x' * 1000)", {}, "Printed over", "`memory`"),
    "segfault": ("import ctypes\nctypes.string_at(0)", {}, "SIGSEGV", "segmentation fault"),
    "os._exit": ("import os\nos._exit(0)", {}, "Exited early", "must not exit"),
    "sys.exit": ("import sys\nsys.exit(3)", {}, "SystemExit: 3", "line 2: sys.exit(3)"),
    "input": ("input('Which column? ')", {}, "EOFError", "Nobody can answer input()"),
    "signal": ("import os\nos.kill(os.getppid(), 9)", {}, "PermissionError", "supervisor are not allowed"),
}
if INSIDE:
    del CASES["shared memory"]  # Landlock has no /dev/shm


@pytest.mark.parametrize(("code", "settings", "cause", "detail"), CASES.values(), ids=CASES)
def test_runaway_code_is_a_failed_attempt_that_names_its_cause(box, code, settings, cause, detail):
    settings = {"memory": "256MB"} | settings
    box.value("result = 1", **settings | {"timeout": 60})
    warm, before = box.handle, psutil.Process().memory_info().rss

    (attempt,) = box.solve(f"{code}\nresult = 1", **settings).attempts
    assert cause in attempt.error
    assert detail in attempt.error
    assert len(attempt.output) < 10_000
    assert psutil.Process().memory_info().rss - before < 20 * MB
    assert box.value("result = 2", **settings | {"timeout": 60}) == 2
    assert box.handle == warm


def test_the_supervisor_is_deaf_to_every_signal(box):
    code = """
import contextlib, os, polars, posix, signal, time
for number in signal.valid_signals():
    with contextlib.suppress(PermissionError):
        posix.kill(os.getppid(), number)
time.sleep(0.1)
result = 1
"""
    box.value("result = 1", memory="256MB")
    warm = box.handle
    assert box.value(code, memory="256MB") == 1
    assert box.handle == warm


def test_the_libraries_do_not_count_against_the_memory_limit(box):
    code = "import time, pandas\nresult = len(hoard := b'x' * 215 * 2**20)\ntime.sleep(0.2)"
    assert box.value(code, memory="256MB") == 215 * MB


def test_long_output_keeps_its_start_and_its_end(box):
    run = box.solve("print('first', 'x' * 10**6, 'last')\nresult = 1", memory="256MB")
    assert run.attempts[0].output.startswith("first")
    assert run.attempts[0].output.endswith("last\n")


def test_rubbish_written_to_every_descriptor_is_only_a_failed_attempt(box):
    code = """
import contextlib, os
for descriptor in range(256):
    with contextlib.suppress(OSError):
        os.write(descriptor, b'\\xff\\x00{"results": 5}' * 100)
os._exit(0)
"""
    assert box.value(code, "result = 2", memory="256MB") == 2


def test_with_no_engine_to_throttle_it_cpu_time_is_capped_at_timeout_times_cpus(any_box):
    require(name := "landlock" if INSIDE else "bubblewrap")
    (attempt,) = any_box.solve("while True: pass", timeout=50, cpus=0.01, sandbox=name).attempts
    assert "0.5 s of CPU time" in attempt.error
