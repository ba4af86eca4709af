import gc

import pytest

from agentnb.values.codec.encoding import Malformed, decode, encode


def test_decoding_many_containers_sets_off_next_to_no_collection():
    data = encode([{"id": [n]} for n in range(20_000)])
    before = gc.get_stats()[0]["collections"]
    decode(data)
    assert gc.get_stats()[0]["collections"] - before < 5


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_the_user_set_it_even_after_a_failure(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(Malformed):
            decode(b"not a value")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
