"""From a reply to edits, and from edits to text."""

import pytest

from agentnb.agent.edit_replies import read_edits
from agentnb.agent.replies import UnusableReply
from agentnb.verifiers.repo.edits import Edit, apply, format_edits, on_top_of
from tests.repositories import BUGGY, MENDED, policy_for

SHOWN = {"calc.py": BUGGY, "other.py": "x = 1\n"}
BLOCK = "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"FILE: calc.py\n```python\n{MENDED}```",
        f"**File: `calc.py`**\n\n```\n{MENDED}```\nThat fixes it.",
        f"### calc.py\n```\n{MENDED}```",
        f"```\nFILE: calc.py\n{MENDED}```",
        f"```python calc.py\n{MENDED}```",
        f"```python\n# calc.py\n{MENDED}```",
        f"Here is the corrected `calc.py`:\n```python\n{MENDED}```\nThen run:\n```sh\npytest\n```",
        f"Before:\n```python\n{BUGGY}```\nAfter:\n```python\n{MENDED}```",
        f"<think>FILE: other.py</think>\n```python\n{MENDED}```".replace("\n", "\r\n"),
        f"FILE: calc.py\n```python\n{MENDED.rstrip()}",
        f"FILE: calc.py\n{MENDED}",
        f"FILE: calc.py (in part)\n```\n{BLOCK}```",
        f"FILE: calc.py\n{BLOCK}",
        f"calc.py\n```python\n{BLOCK}```",
        f"```\ncalc.py\n{BLOCK}```",
        BLOCK,
        f"````\nFILE: calc.py\n```python\n{MENDED}```\n````",
        f"Read-only: other.py\n```\nx = 1\n```\nFILE: calc.py\n```\n{MENDED}```",
    ],
)
def test_the_ways_in_which_models_write_an_edit(reply):
    applied = apply(read_edits(reply, SHOWN), policy_for(SHOWN), SHOWN)
    assert (applied.texts, applied.refused) == ({"calc.py": MENDED}, {})


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("Change the minus to a plus.", "no edit"),
        ("```python\nprint('unrelated')\n```", "no edit"),
        ("```diff\n-a\n+b\n```", "a diff"),
        ("FILE: calc.py\n```\n<<<<<<< SEARCH\na\n>>>>>>> REPLACE\n```", "lacked"),
        ("<<<<<<< SEARCH\nunknown\n=======\nb\n>>>>>>> REPLACE", "named no file"),
    ],
)
def test_a_reply_with_no_clear_edit_is_unusable(reply, why):
    with pytest.raises(UnusableReply, match=why):
        read_edits(reply, SHOWN)


def test_an_answer_that_is_quoted_back_reads_the_same():
    edits = [
        Edit("a b.md", "Run:\n```sh\nmake\n```\n"),
        Edit("b.py", "", "x = 1\n"),
        Edit("b.py", "```\n", "y\n"),
    ]
    assert read_edits(f"```\n{format_edits(edits)}\n```", {}) == edits


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("max = 1\nx = 1\n", "x = 1\n", "x = 2\n", "max = 1\nx = 2\n"),
        ("if a:\n    b  \n", "b\n", "if c:\n    d\n", "if a:\n    if c:\n        d\n"),
        ("f(a - b)\n", "a - b\n", "a + b\n", "f(a + b)\n"),
        ("a\nb", "b\n", "c\n", "a\nc"),
        ("a\nb\n", "a\n", "", "b\n"),
    ],
)
def test_search_text_is_found(text, old, new, expected):
    assert apply([Edit("f", new, old)], policy_for({"f": text}), []).texts == {"f": expected}


@pytest.mark.parametrize(
    ("edits", "why"),
    [
        ([Edit("calc.py", "b\n", "absent\n")], "copy the lines exactly"),
        ([Edit("calc.py", "b\n", "    return a - b\n")], "occurs 2 times"),
        ([Edit("absent.py", "b\n", "a\n")], "no such file"),
        ([Edit("calc.py", MENDED)], "lacks `sub`"),
        ([Edit("seen.tf", "b = 2\n# ... rest of the file\n")], "leaves code out"),
        ([Edit("unseen.tf", "b = 2\n")], "not seen all of it"),
        ([Edit("new", "a\n"), Edit("new/file", "a\n")], "both a file and a folder"),
    ],
)
def test_an_edit_that_could_lose_code_is_refused(edits, why):
    files = {"calc.py": BUGGY + BUGGY.replace("add", "sub"), "seen.tf": "a = 1\n", "unseen.tf": "a = 1\n"}
    assert why in apply(edits, policy_for(files), ["calc.py", "seen.tf"]).refused[edits[-1].path]


def test_a_test_that_is_only_repeated_is_no_edit():
    applied = apply([Edit("test_a.py", "pass\n")], policy_for({"test_a.py": "pass\n"}), [])
    assert (applied.texts, applied.refused) == ({}, {})


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([Edit("f", "c\n", "b\n")], "a\nimport x\nc\n"),
        ([Edit("f", "a\nimport x\n", "a\n"), Edit("f", "c\n", "b\n")], "a\nimport x\nc\n"),
        ([Edit("f", "z\n", "a\nb\n")], "z\n"),
        ([Edit("f", "z\n")], "z\n"),
    ],
    ids=["adds", "repeats", "fits-only-the-original", "rewrites"],
)
def test_new_edits_go_on_top_of_earlier_ones(new, expected):
    policy, kept = policy_for({"f": "a\nb\n"}), [Edit("f", "a\nimport x\n", "a\n")]
    assert apply(on_top_of(kept, new, policy, ["f"]), policy, ["f"]).texts == {"f": expected}
