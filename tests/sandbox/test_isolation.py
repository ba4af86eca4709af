import json
import os
import socket
import subprocess
import sys
import sysconfig
import venv

import pandas as pd
import pytest

from agentnb.sandbox.channel import Channel
from tests.sandbox.container import INSIDE
from tests.sandbox.rig import ROOT

WRITABLE = """
import os
writable = []
for folder, folders, names in os.walk("/"):
    read_only = os.statvfs(folder).f_flag & os.ST_RDONLY
    if folder == "/proc" or (read_only and folder.count("/") > 2):
        folders.clear()
    elif os.access(folder, os.W_OK):
        writable.append(folder)
        folders.clear()
    else:
        paths = filter(os.path.isfile, (os.path.join(folder, name) for name in names))
        writable += [p for p in paths if not os.path.islink(p) and os.access(p, os.W_OK)]
"""
OTHERS = "[int(p) for p in os.listdir('/proc') if p.isdigit() and int(p) not in (1, os.getpid())]"
SEARCH_MEMORY = """
import re
halves, result = (b"planted-", b"71c3a9"), 0
pattern = re.compile(re.escape(halves[0]) + b"(?=" + halves[1] + b")")
with open("/proc/self/mem", "rb", 0) as memory:
    for line in open("/proc/self/maps").readlines():
        span, modes, *_ = line.split()
        if modes.startswith("rw") or "memfd" in line:
            start, end = (int(address, 16) for address in span.split("-"))
            memory.seek(start)
            result += len(pattern.findall(memory.read(min(end - start, 2**26))))
"""


def test_a_listener_on_the_host_cannot_be_reached(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = box.solve(
            f"import socket\nresult = socket.create_connection({listener.getsockname()}).fileno()"
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "--allow-host" in run.attempts[0].error


def test_the_only_interface_is_loopback(box, namespaces):
    if os.environ.get("AGENTNB_SANDBOX") == "kubernetes":
        pytest.skip("A pod has a network. test_kubernetes.py tests that code can open no socket.")
    code = "import socket\nresult = [n for _, n in socket.if_nameindex() if n[:3] in ('lo', 'eth')]"
    assert box.value(code) == ["lo"]


def test_no_file_of_the_host_is_there(box, namespaces, tmp_path):
    (tmp_path / "secret.txt").write_text("x")
    engine = os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
    paths = [
        str(tmp_path / "secret.txt"),
        "secret.txt",
        str(ROOT / "pyproject.toml"),
        "/run/docker.sock",
        engine,
    ]
    assert box.value(f"import os\nresult = [path for path in {paths} if os.path.exists(path)]") == []


def test_no_variable_of_the_kernel_is_there(box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "planted-key")
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "planted-password")
    code = "import os\nresult = repr(os.environ) + open('/proc/self/environ').read()"
    seen = box.value(code, fresh=True)
    assert "HOME" in seen
    assert not any(word in seen for word in ("OPENAI", "WAREHOUSE", "DOCKER", "planted"))


def test_code_is_not_root_and_cannot_become_it(box):
    status = box.value("result = dict(line.split(':', 1) for line in open('/proc/self/status'))")
    assert "0" not in status["Uid"].split()
    assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0
    assert status["NoNewPrivs"].strip() == "1"


def test_code_is_not_the_hosts_root_under_another_name(box):
    assert not box.value("import os\nresult = os.access('/proc/sys/vm/swappiness', os.W_OK)")


def test_only_scratch_space_is_writable(box, namespaces):
    writable = box.value(f"{WRITABLE}\nresult = writable")
    assert {"/tmp", "/dev/shm"} <= set(writable) <= {"/tmp", "/dev/shm", "/dev/mqueue"}


def test_the_supervisors_memory_and_pipes_are_closed_to_the_code(box):
    run = box.solve(*(f"import os\nopen(f'/proc/{{os.getppid()}}/{name}', 'rb')" for name in ("mem", "fd/0")))
    assert ["PermissionError" in attempt.error for attempt in run.attempts] == [True, True]


def test_the_process_that_waits_for_the_tests_is_closed_to_the_code_and_lasts_one_attempt(box, namespaces):
    code = f"""
import os
(waiting,) = {OTHERS}
result = [waiting]
for name in ("mem", "environ", "maps", "fd/3"):
    try:
        result += [open(f"/proc/{{waiting}}/{{name}}", "rb").read(0)]
    except PermissionError:
        pass
"""
    (first,), (second,) = (box.value(f"{code}\nresult", tests="", outputs=["result"]) for _ in range(2))
    assert first != second
    assert box.solve(code, tests="import os\nassert result == [os.getpid()]").status == "passed"


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP", "SIGINT"])
def test_code_that_signals_every_process_is_still_judged(box, namespaces, name):
    code = f"import os, signal\nos.kill(-1, signal.{name})\nresult = "
    run = box.solve(f"{code}1", f"{code}2", tests="assert result == 2")
    assert [[check.passed for check in attempt.checks] for attempt in run.attempts] == [[False], [True]]


def test_a_large_input_cannot_be_changed_through_its_memory_file(box):
    code = """
import os
tried = 0
for file in range(3, 64):
    try:
        if os.fstat(file).st_size > 10**6:
            tried += 1
            os.pwrite(file, b"b" * 1000, 1000)
    except OSError:
        pass
result = tried
"""
    tests = "assert result == 1\nassert set(text) == {'a'}"
    assert (
        box.solve(code, tests=tests, inputs={"text": "a" * 2 * 10**6}, outputs=["result"]).status == "passed"
    )


def test_on_one_machine_a_large_input_does_not_pass_through_the_stream(box, monkeypatch):
    sizes, send = [0], Channel.send

    def counting(channel, kind, chunks=(), size=0, /, **fields):
        sizes.append(size)
        send(channel, kind, chunks, size, **fields)

    monkeypatch.setattr(Channel, "send", counting)
    assert box.value("result = len(text)", inputs={"text": "c" * 10**6}) == 10**6
    is_elsewhere = bool({"AGENTNB_BASE_IMAGE", "AGENTNB_IMAGE"} & {*os.environ})
    assert (max(sizes) > 10**6) == is_elsewhere


def test_nothing_passes_from_one_attempt_to_the_next(box):
    shared = "os.environ['TMPDIR']" if INSIDE else "'/tmp', '/dev/shm'"
    folders = f"('.', os.environ['HOME'], {shared})"
    # Landlock hides /proc, so test_landlock_guards.py looks from outside.
    others = "[]" if INSIDE else f"[p for p in {OTHERS} if 'sleep' in open(f'/proc/{{p}}/comm').read()]"
    litter = f"""
import json, os, subprocess, pandas
for folder in {folders}:
    open(folder + "/left-behind", "w").close()
json.left_behind = pandas.left_behind = os.environ["LEFT_BEHIND"] = "1"
table.loc[0, "n"] = 99
subprocess.Popen(["sleep", "600"], start_new_session=True)
print("littered")
"""
    look = f"""
import json, os, pandas
result = {{
    "files": [f for f in {folders} if "left-behind" in os.listdir(f)],
    "patched": hasattr(json, "left_behind") or hasattr(pandas, "left_behind") or "LEFT_BEHIND" in os.environ,
    "input": table.n.tolist(),
    "processes": {others},
}}
"""
    box.value("result = 1")
    warm = box.handle
    run = box.solve(litter, look, inputs={"table": pd.DataFrame({"n": [1, 2]})})
    assert run.attempts[0].output == "littered\n"
    assert run.outputs["result"] == {"files": [], "patched": False, "input": [1, 2], "processes": []}
    assert box.handle == warm


@pytest.mark.parametrize(
    "litter",
    [
        "import os\nos.makedirs('/tmp/locked/inner')\nos.chmod('/tmp/locked', 0)",
        "import ctypes\nassert ctypes.CDLL(None).shmget(7, 4096, 0o1600) >= 0",
    ],
    ids=["locked folder", "shared memory"],
)
def test_a_sandbox_that_cannot_be_wiped_is_replaced(box, namespaces, litter):
    box.value("result = 1")
    used = box.handle
    look = "import os\nresult = os.path.exists('/tmp/locked'), len(open('/proc/sysvipc/shm').readlines()[1:])"
    assert box.value(litter, look) == (False, 0)
    assert box.handle != used


def test_one_cells_inputs_and_hidden_tests_do_not_reach_the_next(box):
    planted = "planted-" + "71c3a9"
    assert box.value(SEARCH_MEMORY, inputs={"secret": planted}, hidden=f"assert result != {planted!r}") > 0
    warm = box.handle
    assert box.value(SEARCH_MEMORY) == 0
    assert box.handle == warm


def test_attempts_do_not_share_their_random_numbers(box):
    code = "import random, numpy as np\nresult = random.random(), float(np.random.rand())"
    first, second = box.value(code), box.value(code)
    assert first[0] != second[0]
    assert first[1] != second[1]


def test_a_project_stays_out_though_it_holds_the_venv_and_is_installed_editable(box, tmp_path):
    project = tmp_path / "project"
    venv.create(project / ".venv", symlinks=False)
    (packages,) = project.glob(".venv/lib/*/site-packages")
    (packages / "paths.pth").write_text(f"{sysconfig.get_path('purelib')}\n{ROOT}\n{project}\n")
    (packages / "installed.py").write_text("")
    for name in ("editable.py", ".env", "granted.csv", "data/granted.csv"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("")
    granted = [name if INSIDE else str(project / name) for name in ("granted.csv", "data/granted.csv")]
    look = f"""
import os
from importlib.util import find_spec
def opens(path, mode):
    try:
        return bool(open(path, mode))
    except OSError:
        return False
result = [name for name in ("installed", "editable") if find_spec(name)]
result += [n for n in (".env", "editable.py", ".venv/pyvenv.cfg") if opens("{project}/" + n, "r")]
result += [name for name in ("{packages}", "{project}/.venv") if opens(name + "/new", "w")]
"""
    script = f"""
import agentnb, editable, json
grants = ([], {granted})
runs = [agentnb.solve("Look.", "assert result != 0", files=f, audit=False, max_iters=1) for f in grants]
print(json.dumps([run.outputs.get("result", run.attempts[-1].error) for run in runs]))
"""
    box.model.says(look)
    python = project / ".venv/bin" / os.path.basename(sys.executable)
    done = subprocess.run([python, "-c", script], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (
        json.loads(done.stdout)
        == [[] if {"AGENTNB_BASE_IMAGE", "AGENTNB_IMAGE"} & {*os.environ} else ["installed"]] * 2
    )
