"""No change to an object is rolled back in silence."""

import random
import time

import numpy as np
import pytest

from agentnb import AgentError
from agentnb.sandbox import session
from tests.standins.test_calls import made

# Pickling this takes longer than a holder allows itself after a call.
SLOW_TO_SAVE = """
import os, time
class Ballast:
    def __init__(self): self.data = bytes(2**17)
    def __getstate__(self):
        until = time.thread_time() + 0.15
        while time.thread_time() < until: pass
        return vars(self)
class Ids:
    def __init__(self): self.n, self.ballast = 0, Ballast()
    def predict(self, step=1):
        self.n += step
        return self.n
    def crash(self): os._exit(1)
ids = Ids()
"""


def another_run(model):
    assert made(model, "six = 6", "six") == 6


@pytest.mark.parametrize("method", ["get_next", "predict", "score", "transform", "__len__", "__str__"])
def test_a_change_is_kept_whatever_the_method_is_called(model, method):
    kind = "str" if method == "__str__" else "int"
    code = (
        f"class Ids:\n    n = 0\n    def {method}(self):\n        self.n += 1\n        return {kind}(self.n)"
    )
    ids = made(model, f"{code}\nids = Ids()", "ids")
    seen = [int(getattr(ids, method)()) for _ in range(2)]
    session.current().stop()
    assert [*seen, int(getattr(ids, method)())] == [1, 2, 3]


def test_a_property_and_a_class_attribute_keep_their_changes(model):
    code = """
log = []
class Ticket:
    sold = 0
    @property
    def next(self):
        Ticket.sold += 1
        log.append(Ticket.sold)
        return Ticket.sold
def logged(): return list(log)
ticket = Ticket()
"""
    ticket, logged = made(model, code, "ticket", "logged")
    assert (ticket.next, ticket.next) == (1, 2)
    later = made(model, "def twice(): return 2 * ticket.sold", "twice", inputs={"ticket": ticket})
    assert (ticket.next, later() > 0, ticket.next, logged()) == (3, True, 4, [1, 2, 3, 4])


def test_large_objects_are_saved_before_a_run_takes_the_sandbox_and_not_after_each_call(model, capsys):
    ids = made(model, SLOW_TO_SAVE, "ids")
    for _ in range(5):
        ids.predict(0)
    started = time.monotonic()
    for _ in range(100):
        ids.predict()
    assert time.monotonic() - started < 100 * 0.15 / 2
    assert made(model, "n = ids.n", "n", inputs={"ids": ids}) == 100
    ids.predict()
    another_run(model)
    assert (ids.n, capsys.readouterr().err) == (101, "")


def test_large_objects_are_saved_when_the_calls_pause(model, capsys):
    ids = made(model, SLOW_TO_SAVE, "ids")
    before = ids.__reference__.owner.sealed
    ids.predict()
    give_up = time.monotonic() + 60
    while ids.__reference__.owner.sealed == before and time.monotonic() < give_up:
        time.sleep(0.05)
    session.current().stop()
    assert (ids.n, capsys.readouterr().err) == (1, "")


def test_changes_that_went_with_the_process_are_told_at_the_next_use(model, capsys, monkeypatch):
    monkeypatch.setattr("agentnb.standins.notebook.holder._PAUSE", 5)
    ids = made(model, SLOW_TO_SAVE, "ids")
    crash = ids.crash
    ids.predict()
    with pytest.raises(AgentError, match="is undone"):
        crash()
    assert ids.n == 0
    assert "Any change since the last save is lost" in capsys.readouterr().err
    another_run(model)
    assert (ids.n, capsys.readouterr().err) == (0, "")


def test_an_object_that_can_no_longer_be_pickled_is_not_put_back_as_it_was(model):
    code = "class Feed:\n    def start(self): self.rows = (n for n in range(9))\nfeed = Feed()"
    feed = made(model, code, "feed")
    feed.start()
    another_run(model)
    with pytest.raises(ReferenceError, match="could not be pickled"):
        feed.start()


def test_what_two_steps_have_come_to_share_stays_shared(model, capsys):
    cart = made(model, "class Cart(list):\n    def total(self): return sum(i.price for i in self)", "Cart")()
    item = made(model, "class Item:\n    price = 1\n    def fail(self): 1 / 0\nitem = Item()", "item")
    cart.append(item)
    another_run(model)
    item.price = 5
    session.current().stop()
    assert (cart.total(), cart[0] is item, capsys.readouterr().err) == (5, True, "")
    with pytest.raises(ZeroDivisionError, match="line 3: def fail"):
        item.fail()


def test_steps_with_other_grants_share_nothing_and_say_so(model, capsys, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "tok-93b1f0")
    cart = made(model, "class Cart(list):\n    def total(self): return sum(i.price for i in self)", "Cart")()
    item = made(model, "class Item:\n    price = 1\nitem = Item()", "item", env="MY_TOKEN")
    cart.append(item)
    assert (cart.total(), capsys.readouterr().err) == (1, "")
    item.price = 5
    cart.total()
    assert "kept a copy of an argument that has changed" in capsys.readouterr().err


DRAW = "import random, numpy as np\n{}\ndef draw(): return random.gauss(0, 1), np.random.randn()"


def test_a_call_draws_from_the_notebooks_global_generators(model):
    def plainly():
        return random.gauss(0, 1), np.random.randn()

    draw = made(model, DRAW.format(""), "draw")
    random.seed(1), np.random.seed(1)
    expected = [plainly() for _ in range(4)]
    random.seed(1), np.random.seed(1)
    drawn = [draw(), plainly(), draw()]
    session.current().stop()
    assert [*drawn, draw()] == expected


def test_a_seed_in_the_steps_code_holds_across_runs(model):
    draw = made(model, DRAW.format("random.seed(7); np.random.seed(7)"), "draw")
    drawn = [draw()]
    another_run(model)
    python, numpy = random.Random(7), np.random.RandomState(7)
    assert [*drawn, draw()] == [(python.gauss(0, 1), numpy.randn()) for _ in range(2)]


def test_options_and_environment_variables_that_the_code_sets_are_kept(model):
    code = """
import decimal, os
decimal.getcontext().prec = 3
def third(mode=""):
    if mode: os.environ["MODE"] = mode
    return str(decimal.Decimal(1) / 3), os.environ.get("MODE")
"""
    third = made(model, code, "third")
    third("fast")
    another_run(model)
    assert third() == ("0.333", "fast")


@pytest.mark.parametrize("decorator", ["cache", "lru_cache(2)"])
def test_what_a_cached_function_remembers_is_kept(model, decorator):
    code = f"""
import functools, itertools
numbers = [0]
@functools.{decorator}
def id_for(name, kind=""):
    numbers[0] += 1
    return numbers[0]
"""
    id_for = made(model, code, "id_for")
    first = id_for("a"), id_for("b", kind="x")
    session.current().stop()
    assert first == (id_for("a"), id_for("b", kind="x")) == (1, 2)


def test_text_that_an_object_keeps_at_any_depth_makes_it_private(model):
    code = "class Box:\n    def put(self, value): self.value = value\n    def size(self, v): return len(v)"
    box = made(model, f"{code}\nbox = Box()", "box")
    box.put([1, 2]), box.size("tok-93b1f0")
    assert not box.__reference__.owner.private
    box.put([("tok-93b1f0",)])
    assert box.__reference__.owner.private
