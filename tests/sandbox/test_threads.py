"""Runs in several threads of one process."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import agentnb
from agentnb.sandbox import session
from agentnb.sandbox.client import open_sandbox
from agentnb.sandbox.uploads import Uploads
from agentnb.settings import Settings
from agentnb.state import Budget
from tests.sandbox.rig import IDENTITY, FileServer, eventually, serving
from tests.scripted import ScriptedModel, code

pytestmark = [pytest.mark.one_backend, pytest.mark.usefixtures("light_start", "model")]

# All that a job can read of its own process and of the scratch space.
LOOK_AROUND = """
import glob, os, re
found = set()
def search(data):
    found.update(match.decode() for match in re.findall(rb"private-[a-z]+-[0-9]{4}", data))
for path in glob.glob("/proc/self/fd/*") + glob.glob(os.getenv("TMPDIR", "/tmp") + "/*") + glob.glob("*"):
    if os.path.isfile(path):
        search(open(path, "rb").read())
for line in open("/proc/self/maps").readlines():
    span, rights = line.split()[:2]
    if rights.startswith("rw") and (len(line.split()) == 5 or "heap" in line):
        start, end = (int(address, 16) for address in span.split("-"))
        try:
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                memory.seek(start)
                search(memory.read(end - start))
        except OSError:
            pass
result = sorted(found)
"""


class Runs:
    """Starts each run in a thread, with a model of its own."""

    def __init__(self, stack):
        self._stack, self._gates = stack, []
        self._pool = stack.enter_context(ThreadPoolExecutor(8))
        stack.callback(lambda: [gate.set() for gate in self._gates])

    def held(self, source):
        """A reply that ends once its `hold` is set."""
        reply = code(source)
        reply.hold = threading.Event()
        self._gates.append(reply.hold)
        return reply

    def start(self, *replies, tests="assert result is not None", **options):
        model = self._stack.enter_context(closing(ScriptedModel()))
        model.says(*replies)
        options = {"base_url": model.url, "audit": False, "replay": False} | options
        future = self._pool.submit(agentnb.solve, "Make `result`.", tests, **options)
        assert eventually(lambda: len(model.requests) == len(replies))
        return future


@pytest.fixture
def runs():
    with ExitStack() as stack:
        yield Runs(stack)


def result(future):
    run = future.result(120)
    assert run.status == "passed", (run.reason, [attempt.failures for attempt in run.attempts])
    return run.outputs["result"]


def test_runs_ask_their_models_at_once_and_share_one_sandbox(runs):
    session.current().stop()
    replies = [runs.held(f"result = mine * 2, {IDENTITY}") for _ in range(6)]
    futures = [runs.start(reply, inputs={"mine": n}, audit=True) for n, reply in enumerate(replies)]
    for reply in replies:
        reply.hold.set()
    doubles, sandboxes = zip(*map(result, futures), strict=True)
    assert (doubles, len(set(sandboxes))) == ((0, 2, 4, 6, 8, 10), 1)


def test_a_run_finds_nothing_of_one_that_is_between_two_attempts(runs):
    leave = "result = [mine, mine.replace('input', 'result')]\nopen('/tmp/left', 'w').write(str(result))"
    second = runs.held("result = mine")
    tests = "assert result == mine"
    other = runs.start(leave, second, tests=tests, inputs={"mine": "private-input-1111"})
    seen = result(runs.start(LOOK_AROUND, inputs={"mine": "private-own-2222"}))
    second.hold.set()
    assert seen == ["private-own-2222"]
    assert result(other) == "private-input-1111"


@pytest.mark.parametrize("apart", ["hosts", "fresh"])
def test_a_run_with_the_network_or_fresh_shares_its_sandbox_with_nobody(apart, runs, tmp_path):
    with serving(FileServer(tmp_path)) as address:
        options = {"allow_hosts": [address]} if apart == "hosts" else {"fresh": True}
        last = runs.held(f"result = {IDENTITY}")
        special = runs.start(f"print({IDENTITY})", last, **options)
        plain = result(runs.start(f"result = {IDENTITY}"))
        last.hold.set()
        assert plain != special.result().attempts[0].output.strip()
        assert result(runs.start(f"result = {IDENTITY}")) != result(special)


def test_a_wait_for_another_runs_attempt_is_not_counted(runs):
    def outlast_a_deadline():
        waiting = runs.start("result = 2", deadline=4)
        time.sleep(5)
        return waiting

    with open_sandbox(Settings(), Budget(Settings()), lambda _: None, Uploads()) as sandbox:
        waiting = sandbox.attempt(outlast_a_deadline)
    assert result(waiting) == 2
    assert waiting.result().attempts[0].seconds < 4 < waiting.result().seconds


def is_taken(sandbox):
    if free := sandbox._turn.acquire(blocking=False):
        sandbox._turn.release()
    return not free


def test_a_run_that_ends_does_not_disturb_anothers_attempt(runs):
    refusal = runs.held("")
    refusal.text = "CONTRADICTION: it cannot be done"
    ending = runs.start(refusal, inputs={"mine": 1}, fresh=True)
    working = runs.start(
        "import time\ntime.sleep(2)\nresult = mine", tests="assert result == mine", inputs={"mine": 2}
    )
    assert eventually(lambda: is_taken(session.current()))
    refusal.hold.set()
    assert (ending.result().stop, result(working)) == ("contradiction", 2)


def test_stopping_the_sandbox_ends_every_run_in_hand(runs):
    futures = [runs.start("import time\ntime.sleep(50)") for _ in range(2)]
    session.current().halt()
    assert [future.result(40).status for future in futures] == ["interrupted"] * 2
