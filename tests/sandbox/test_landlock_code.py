"""Ordinary code works in spite of Landlock's guards. These too run only inside a container."""

import signal

from tests.sandbox import test_landlock_guards as guards

pytestmark, version, confined = guards.pytestmark, guards.version, guards.confined


def test_ordinary_code_still_works(confined):
    code = """
import mimetypes, multiprocessing, pathlib, shutil, subprocess, tempfile
mimetypes.init()
pathlib.Path("a").touch()
with tempfile.TemporaryDirectory() as folder:
    shutil.move(shutil.copy2("a", "b"), folder)
with multiprocessing.Pool(2) as pool:
    result = [sum(pool.map(abs, [-1, -2]))]
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
child.terminate()
result.append(child.wait())
"""
    assert confined.value(code) == [3, -signal.SIGTERM]


def test_multiprocessing_shares_values_and_lets_the_code_choose_fork(any_box):
    code = """
import multiprocessing
multiprocessing.set_start_method("fork")
shared = multiprocessing.Value("i", 1)
child = multiprocessing.Process(target=setattr, args=(shared, "value", 2))
child.start()
child.join()
result = shared.value
"""
    assert any_box.value(code) == 2


def test_a_fork_can_signal_itself(confined):
    code = """
import multiprocessing, os, time
child = multiprocessing.Process(target=lambda: (os.kill(os.getpid(), 15), time.sleep(30)))
child.start()
child.join()
result = child.exitcode
"""
    assert confined.value(code) == -signal.SIGTERM


def test_the_timeout_command_does_not_end_the_attempt(confined):
    assert confined.value("import subprocess\nresult = subprocess.call('timeout 0.1 sleep 1'.split())") == 124


def test_polars_can_make_its_temporary_folder(any_box):
    code = """
import pathlib, polars
(path := pathlib.Path("a.csv").resolve()).write_text("a\\n1\\n")
result = polars.scan_csv(path.as_uri()).collect().item()
"""
    assert any_box.value(code) == 1


def test_duckdb_starts_in_a_child_process(any_box):
    code = """
import subprocess, sys
result = subprocess.call([sys.executable, "-c", "import duckdb; duckdb.sql('select 1')"])
"""
    assert any_box.value(code) == 0


def test_the_facts_about_the_machine_are_held_open(any_box):
    """Or their rules lapse when Linux frees its caches, which a test cannot bring about."""
    code = "import os\nresult = [os.path.realpath(file) for file in os.scandir('/proc/self/fd')]"
    assert {"/proc/cpuinfo", "/proc/meminfo", "/proc/stat"} <= set(any_box.value(code))
