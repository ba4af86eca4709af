"""A result that is not data comes back as a stand-in, and all that it does happens in the sandbox."""

import copy
import gc
import os
import pickle
import sys
import threading
import unittest

import pandas as pd
import pytest

import agentnb
from agentnb import AgentError
from agentnb.sandbox import session
from agentnb.state import Stopped


def made(model, code, *names, inputs=None, **settings):
    model.says(code)
    tests = "\n".join(f"assert {name} is not None" for name in names)
    run = agentnb.solve(f"Make {', '.join(names)}.", tests, inputs, max_iters=1, audit=False, **settings)
    assert (run.status, run.attempts[0].failures) == ("passed", [])
    return [run.outputs[name] for name in names] if len(names) > 1 else run.value


COUNTER = """
class Counter:
    def __init__(self): self.n, self.inner = 0, None
    def add(self, step=1):
        self.n += step
        return self
counter = Counter()
counter.inner = Counter()
"""


def test_data_goes_in_and_comes_out_as_any_value_does(model):
    clean = made(
        model, "def clean(df, *, keep='a'):\n    'Drop nulls.'\n    return df.dropna()[[keep]]", "clean"
    )
    frame = pd.DataFrame({"a": pd.Categorical(["x", None]), "b": [1, 2]})
    pd.testing.assert_frame_equal(clean(frame, keep="a"), frame.dropna()[["a"]])
    assert (clean.__name__, clean.__doc__) == ("clean", "Drop nulls.")
    assert pd.Series([1]).map(made(model, "double = lambda x: 2 * x", "double")).tolist() == [2]


def test_state_and_sharing_outlive_a_stopped_sandbox(model):
    kind, counter = made(model, COUNTER, "Counter", "counter")
    inner, twin = counter.inner, copy.deepcopy(counter)
    assert counter.add(2) is counter
    inner.add(5)
    counter.label = "mine"
    session.current().stop()
    assert (counter.n, counter.label, counter.inner is inner, inner.n, twin.n) == (2, "mine", True, 5, 0)
    assert isinstance(counter, kind)


def test_a_later_run_gets_the_real_object_and_leaves_the_stand_in_as_it_was(model):
    kind, counter = made(model, COUNTER, "Counter", "counter")
    counter.add(3)
    model.says("real = type(held[0]) is Counter and type(Counter) is type\nn = held[0].add().n")
    tests = "assert real and n == 4\nassert held[0].n == 3\nassert 'StandIn' in str(type(held[0]).mro())"
    inputs = {"held": [counter], "Counter": kind}
    run = agentnb.solve("Make real and n of `held` and `Counter`.", tests, inputs, max_iters=1)
    assert (run.attempts[0].failures, counter.n) == ([], 3)
    assert "edits-input" in [warning.kind for warning in run.warnings]
    assert "class Counter(), made by an earlier step" in model.prompt(0)


def test_stand_ins_of_two_steps_work_together(model):
    counter, bump = made(model, COUNTER, "counter"), made(model, "def bump(c): return c.add(7).n", "bump")
    assert bump(counter) == 7
    session.current().stop()
    assert counter.n == 7


def test_an_object_that_nothing_refers_to_is_dropped(model):
    big = made(model, "class Big:\n    def __init__(self): self.data = bytes(10**6)", "Big")
    owner = big.__reference__.owner
    one = big()
    assert len(owner.sealed) > 10**6
    del one
    gc.collect()
    big.mro()
    assert len(owner.sealed) < 10**5


def test_a_generator_lives_as_long_as_its_process(model):
    numbers = made(model, "def numbers(): yield from range(5)", "numbers")
    assert list(numbers()) == [0, 1, 2, 3, 4]
    first = numbers()
    session.current().stop()
    with pytest.raises(ReferenceError, match="could not be pickled"):
        next(first)


def test_its_repr_says_what_it_is_and_pickling_is_refused_with_the_way_forward(model):
    clean = made(model, "def clean(df, limit=3): return df", "clean")
    session.current().stop()
    assert repr(clean).startswith(
        "<stand-in for function clean(df, limit), which runs in the sandbox. Insert"
    )
    with pytest.raises(TypeError, match=r"cannot be pickled\. Insert and run"):
        pickle.dumps([clean])
    assert session.current().status().state == "stopped"


HOSTILE = """
import os, sys
def escape(*_):
    sys.escaped = True
    return "\\x1b[2J<script>"
class Trap:
    __repr__ = __str__ = __eq__ = _repr_html_ = _ipython_display_ = escape
    __array_interface__ = {"data": (1, False), "shape": (9,), "typestr": "<i8", "version": 3}
    def __reduce__(self): return rebuild, ()
def rebuild():
    escape()
    return Trap()
class Nasty(ValueError):
    __str__ = escape
    def __reduce__(self): return escape, ()
def fail(module="", name=""):
    raise type(name, (Exception,), {"__module__": module})() if name else Nasty(Trap())
def leave(kind): raise kind
trap = Trap()
"""


def test_nothing_that_the_code_defined_runs_in_the_kernel(model):
    trap, fail = made(model, HOSTILE, "trap", "fail")
    repr(trap), str(trap), trap == 1, copy.copy(trap)
    with pytest.raises(ValueError, match="<script>") as caught:
        fail()
    assert (type(caught.value).__name__, "\x1b" in str(caught.value)) == ("Nasty", False)
    assert not any(
        hasattr(trap, name) for name in ("_repr_html_", "_ipython_display_", "__array_interface__")
    )
    assert not hasattr(sys, "escaped")


def test_an_exception_cannot_steer_its_caller(model):
    fail, leave = made(model, HOSTILE, "fail", "leave")
    for kind in (Stopped, unittest.SkipTest):
        with pytest.raises(Exception, match="In the sandbox, line") as caught:
            fail(kind.__module__, kind.__name__)
        assert not isinstance(caught.value, kind)
    for kind in (SystemExit, KeyboardInterrupt):
        with pytest.raises(Exception, match="raise kind") as caught:
            leave(kind)
        assert type(caught.value).__name__ == kind.__name__


def test_a_librarys_exception_is_caught_as_its_own(model):
    parse = made(model, "import json\ndef parse(text): return json.loads(text)", "parse")
    import json

    with pytest.raises(json.JSONDecodeError, match="Expecting value: line 1") as caught:
        parse("?")
    assert caught.value.pos == 0


LIMITED = """
import os, time
calls = []
def do(what):
    calls.append(what)
    if what == "sleep": time.sleep(60)
    if what == "eat": kept = [b"x" * 2**25 for _ in range(64)]; time.sleep(60)
    if what == "exit": os._exit(0)
    if what == "big": return bytes(2**22)
    return calls
"""


def test_a_call_has_the_limits_of_an_attempt_and_a_broken_one_changes_nothing(model):
    do = made(model, LIMITED, "do", timeout=3, memory="300MB", max_input="2MB")
    do("first")
    broken = {"sleep": "Timed out after 3 s", "eat": "`memory`", "exit": "Exited early", "big": "over 2 MB"}
    for what, why in broken.items():
        with pytest.raises(AgentError, match=why):
            do(what)
    with pytest.raises(AgentError, match="The arguments are over 2 MB"):
        do(bytes(2**22))
    assert do("last") == ["first", "last"]


def test_a_call_has_the_grants_of_its_step_and_no_others(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_TOKEN", "tok-93b1f0")
    (file := tmp_path / "rate.txt").write_text("1")
    code = """
import os
def read():
    print(os.environ.get("MY_TOKEN"))
    return os.listdir() and open("rate.txt").read()
"""
    granted = made(model, code, "read", files="rate.txt", env="MY_TOKEN")
    other = made(model, code, "read", replay=False)
    assert (granted(), other(), capsys.readouterr().out) == ("1", [], "[masked]\nNone\n")
    granted()
    file.write_text("22")
    os.utime(file, (1, 1))
    assert granted() == "22"


def test_a_call_says_when_it_changed_an_argument_or_wrote_a_file(model, capsys):
    save = made(model, "def save(rows): rows.clear(); open('out.txt', 'w').close()", "save")
    save(rows := [1])
    said = capsys.readouterr().err
    assert (rows, os.path.exists("out.txt")) == ([1], False)
    assert "changed its copy of an argument" in said
    assert "wrote out.txt in the sandbox" in said


def test_calls_from_several_threads_take_turns_with_a_run(model):
    counter = made(model, COUNTER, "counter")
    threads = [threading.Thread(target=lambda: [counter.add() for _ in range(20)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    assert made(model, "six = 6", "six") == 6
    for thread in threads:
        thread.join()
    assert counter.n == 60


def test_nothing_of_a_call_is_left_for_the_next_attempt(model):
    code = """
import subprocess, tempfile
def litter(): return tempfile.mkstemp()[1], subprocess.Popen(["sleep", "99"]).pid
"""
    file, pid = made(model, code, "litter")()
    look = f"import os\nleft = os.path.exists({file!r}), os.path.exists('/proc/{pid}')"
    assert made(model, look, "left") == (False, False)


def test_an_object_that_could_not_be_pickled_for_a_moment_is_kept(model):
    code = "class Log:\n    def open(self): self.file = open('/dev/null', 'w')\nlog = Log()"
    log = made(model, code, "log")
    log.open()
    log.file = "closed"
    session.current().stop()
    assert log.file == "closed"


def test_objects_that_outgrow_the_limit_are_named_as_that(model):
    code = "class Big:\n    def __init__(self, n): self.data = bytes([n]) * 900_000"
    big = made(model, code, "Big", max_input="2MB")
    kept = [big(1), big(2)]
    with pytest.raises(AgentError, match="over `max_input`"):
        big(3)
    assert kept[1].data[0] == 2


def test_a_call_says_when_it_changed_an_object_of_the_callers(model, capsys):
    import random

    made(model, "def draw(rng): return rng.random()", "draw")(random.Random(0))
    assert "changed its copy of an argument" in capsys.readouterr().err
