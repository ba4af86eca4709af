import re

import pytest

from agentnb.cell.task import Task
from agentnb.context.filter import Filter
from agentnb.text.masking import Secrets
from agentnb.workspace.excerpt import excerpt


def cut(text):
    return excerpt(text[:40_000], len(text.splitlines()), len(text))


@pytest.mark.parametrize(
    "text", ["x" * 10**6, "title\n" + "word " * 10**5 + "\nend\n", "\n" * 10_001, "1 " * 5001]
)
def test_what_is_shown_and_what_is_missing_add_up(text):
    shown = cut(text)
    kept, lines, characters = re.fullmatch(
        r"(?s)(.*?)(?:…\n)?\[….* ([\d,]+) lines?, ([\d,]+) characters]\n", shown
    ).groups()
    assert text.startswith(kept)
    assert 9000 < len(shown) <= 10_000
    assert int(characters.replace(",", "")) == len(text) - len(kept)
    assert int(lines.replace(",", "")) == len(text[len(kept) :].splitlines())


def test_a_line_that_another_look_could_show_whole_is_not_cut():
    assert cut(f"{'a' * 6000}\n{'b' * 6000}\n") == f"{'a' * 6000}\n[… not shown: 1 line, 6,001 characters]\n"


def test_a_look_that_was_ended_gives_a_lower_bound():
    assert excerpt("123456789\n" * 2000, 0, 0).endswith("at least 1,012 lines, 10,120 characters]\n")


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        ("4111 1111 1111 1111", "4111"),
        ("4111111111111111", "4111"),
        ("sk-Zq8Lm2Xv9Rt4Bn7Kp1Wd5Hs3", "Zq8"),
        ("postgres://ann:Zq8Lm2Xv9@db/shop", "Zq8"),
        ("password='Zq8Lm 2Xv9Rt 4Bn7K'", "Zq8"),
        ("granted value 77", "granted"),
    ],
)
def test_a_cut_inside_a_line_leaves_no_part_of_a_secret_unmasked(secret, part):
    mask = Filter(Secrets(["granted value 77"]), Task("")).mask
    for before in range(9880 - len(secret) - 1, 9880):
        shown = cut(f"{'.' * before} {secret} {'.' * 5000}")
        assert part not in mask(shown[9800:])
