"""An input that has not changed is not sent again."""

import numpy as np
import pandas as pd
import pytest

import agentnb
from agentnb.sandbox import session
from agentnb.sandbox.channel import Channel
from agentnb.sandbox.held import HeldBlobs
from agentnb.sandbox.uploads import Blob


@pytest.fixture
def sent(model, monkeypatch):
    """The size of each large blob that goes into the sandbox."""
    sizes, put = [], Channel.put

    def counting(channel, key, chunks, size):
        sizes.extend([size] if size > 10_000 else [])
        put(channel, key, chunks, size)

    monkeypatch.setattr(Channel, "put", counting)
    session.current().stop()
    model.says("total = int(table.number.sum())")
    return sizes


def total(table, **options):
    return agentnb.solve("Sum `table`.", "assert total", {"table": table}, audit=False, **options).value


def test_a_table_is_sent_once_though_other_runs_come_between(sent):
    ones, twos = (pd.DataFrame({"number": np.full(10_000, n)}) for n in (1, 2))
    assert [total(ones), total(twos), total(ones.copy())] == [10_000, 20_000, 10_000]
    assert len(sent) == 2


@pytest.mark.parametrize("dtype", ["int64", object, "Int64"])
def test_one_cell_that_was_changed_in_place_is_seen(sent, dtype):
    table = pd.DataFrame({"number": np.ones(10_000, int)}).astype(dtype)
    assert total(table) == 10_000
    table.iloc[4321, 0] = 2
    assert (total(table), len(sent)) == (10_001, 2)


def test_what_code_does_to_its_copy_does_not_reach_the_next_run(sent, model):
    table = pd.DataFrame({"number": np.ones(10_000, int)})
    model.says("table.iloc[0, 0] += 5\ntotal = int(table.number.sum())")
    assert (total(table), total(table), len(sent)) == (10_005, 10_005, 1)


def test_a_new_sandbox_gets_it_again(sent):
    table = pd.DataFrame({"number": np.ones(10_000, int)})
    total(table)
    session.current().stop()
    assert (total(table), len(sent)) == (10_000, 2)


def blob(key, size, is_reusable=True):
    return Blob(size, list, key, is_reusable)


def test_files_go_at_once_and_the_oldest_input_when_room_is_short():
    held = HeldBlobs(room=100)
    old, recent = blob("old", 40), blob("recent", 40)
    assert [held.add(b) for b in (recent, old, recent, blob("files", 1, False))] == [True, True, False, True]
    assert list(held.evict_for([])) == ["files"]
    assert list(held.evict_for([blob("new", 30)])) == ["old"]
    assert list(held.evict_for([recent, blob("huge", 500)])) == []


def test_only_so_many_small_inputs_stay():
    held = HeldBlobs(room=10**6)
    for number in range(40):
        held.add(blob(str(number), 1))
    assert sorted(map(int, held.evict_for([]))) == list(range(8))
