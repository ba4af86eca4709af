import pytest

from agentnb.text.masking import mask

SECRET = "tok_0123456789abcdefghij"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"a {SECRET} b", "a [masked] b"),
        ("'tok_0123456...cdefghij' == 1", "'[masked]...[masked]' == 1"),
        ("tok_0123456789ab…", "[masked]…"),
        ("tok_ is a prefix...", "tok_ is a prefix..."),
    ],
)
def test_a_secret_is_masked_even_when_cut_short(text, masked):
    assert mask(text, [SECRET]) == masked
