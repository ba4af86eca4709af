import tomllib
from pathlib import Path

import pytest

import agentnb
from agentnb.agent.proposals import LookRequest, objection, proposal_in
from agentnb.agent.replies import UnusableReply, document, python_code
from tests.scripted import Reply

CASES = tomllib.loads((Path(__file__).parent.parent / "cases/replies.toml").read_text("utf-8"))["reply"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_replies_as_endpoints_send_them(case, model):
    model.says(Reply(case["text"], case.get("finish_reason", "stop")))
    run = agentnb.solve("Make `total`.", "assert total == 6", audit=False)
    if "code" in case:
        assert (run.status, run.code, len(model.requests)) == ("passed", case["code"], 1)
    else:
        assert (run.stop, run.attempts, len(model.requests)) == ("no-answer", [], 3)
        assert "cannot be used" in model.prompt()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Here: ```python\ntotal = 6\n```", "total = 6"),
        ("<think>\nI'll add.</think>Here:\n```python\ntotal = 6\n``` Done.", "total = 6"),
        ("```python total = 6```", "total = 6"),
        ("```python\n%%time\ntotal = 6\n```", "total = 6"),
        ("```py\na = 1\n```\n```py\nb = 2\n```\n```py\ntotal = a + b\n```", "a = 1\nb = 2\ntotal = a + b"),
        ("```py\ndf['z'] = 1\n```\n```py\ntotal = df.z.sum()\n```", "df['z'] = 1\ntotal = df.z.sum()"),
        ("```py\ndf['z'] = 1\ntotal = 5\n```\n```py\ntotal = len(df)\n```", "total = len(df)"),
        ("```python\ntotal = 6```", "total = 6"),
        ("```python\ntotal = 6", "total = 6"),
        ("total = 6\n```", "total = 6"),
        ("total = 6\n```\nThis adds them up.", "total = 6"),
        ("~~~python3\ntotal = 6\n~~~", "total = 6"),
        ("````python title='a.py'\ntotal = 6\n````", "total = 6"),
        ("```\ntotal = 6\n```\ngives\n```\n6\n```", "total = 6"),
        ("```python\ntotal = 6\n```\nOutput:\n```python\n6\n```", "total = 6"),
        ("```python\ntotal = 6\n```\nUse it:\n```python\nprint('done')\n```", "total = 6\nprint('done')"),
        (
            "```python\nimport math\n```\n```python\ntotal = math.floor(6.5)\n```",
            "import math\ntotal = math.floor(6.5)",
        ),
        ("```python\ntotal = 3\n```\n```python\ntotal += 3\n```", "total = 3\ntotal += 3"),
        ("```python\ntotal = 3\n```\n```python\ntotal = total * 2\n```", "total = 3\ntotal = total * 2"),
        ("```python\ntotal = total + 1\n```\nNo:\n```python\ntotal = total + 2\n```", "total = total + 2"),
        ("```python\ntotal = (5\n```\nFixed:\n```python\ntotal = 6\n```", "total = 6"),
        ("```python\ntotal = (6\n```", "total = (6"),
        ("```python\ntotal = len('</think>')\n```", "total = len('</think>')"),
        ("```python\n%pip install numpy\n%matplotlib inline\ntotal = 6\n```", "total = 6"),
        ("```python\ntotal = 6\n```<end_code>", "total = 6"),
        ("```python\ntotal = 6\n``` <|im_end|> That is all.\nBye", "total = 6"),
        ("[PYTHON]```python\ntotal = 6```[/PYTHON]", "total = 6"),
        ("<code>\n```python\ntotal = 6\n```</code>", "total = 6"),
        ("```python\n<code>\ntotal = 6\n</code>\n```", "total = 6"),
        ("```python\ntotal = len('''\n```<b>\n''')\n```", "total = len('''\n```<b>\n''')"),
        ("```\n```python\ntotal = 6\n```", "total = 6"),
        ("```\n\n```python\ntotal = 6\n```\n```", "total = 6"),
        ("```\nI add them up.\n```python\ntotal = 6\n```\nIt gives\n```\n6\n```", "total = 6"),
        ("```python\n```python\ntotal = 6\n```", "total = 6"),
        ("Here:\n```\n```\ntotal = 6\n```", "total = 6"),
        ("```\n```\nThen:\n```python\ntotal = 6\n```", "total = 6"),
        ("```\ntotal = len('''\n```python\n''')\n```", "total = len('''\n```python\n''')"),
        ("I use <code>sum(xs)</code>.\n<code>\n  total = 6\n</code>\nSee <code>total</code>.", "total = 6"),
        ("Like so: <code>total = 6</code>, giving\n```\n6\n```", "total = 6"),
        ("Thought: add.\n<code>\ntotal = 6", "total = 6"),
        ("<code>\na = 6\n</code>\nThen\n<code>\ntotal = a\n</code>", "a = 6\ntotal = a"),
        ("<code>\ntotal = 6\n</code>\nExample usage:\n<code>\ntotal = 1\n</code>", "total = 6"),
        ('<pre><code class="language-python">total = int(5 &lt; 6)\n</code></pre>', "total = int(5 < 6)"),
        ("<code>\ntotal = len('&lt;')\n</code>", "total = len('&lt;')"),
        ("total = len('<code>a = 1</code>')", "total = len('<code>a = 1</code>')"),
        ("It's 5. No, it's 6.</think>```python\ntotal = 6\n```", "total = 6"),
    ],
)
def test_the_program_is_found(reply, code):
    assert python_code(reply, ("total",)) == code


@pytest.mark.parametrize(
    "caption",
    ["Example usage:", "**Example:**\n", "### Usage", "Here is how to use it:", "With sample data: "],
)
def test_an_example_of_use_does_not_replace_the_answer(caption):
    example = f"{caption}\n```py\nxs = [1]\ntotal = add(xs)\n```"
    assert python_code(f"```py\ntotal = sum(xs)\n```\n{example}", ("total",)) == "total = sum(xs)"
    assert (
        python_code(f"```py\nadd = sum\n```\n{example}", ("total",)) == "add = sum\nxs = [1]\ntotal = add(xs)"
    )


def test_a_correction_that_is_called_an_example_still_counts():
    reply = "```py\ntotal = 5\n```\nThe corrected example:\n```py\ntotal = 6\n```"
    assert python_code(reply, ("total",)) == "total = 6"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Sorry",
        "```bash\nls\n```",
        "<think>\n```python\ntotal = 5\n```",
        "Should I call <code>df.sum()</code>?",
        '<code class="language-bash">\nls\n</code>',
    ],
)
def test_a_reply_with_no_program_is_unusable(reply):
    with pytest.raises(UnusableReply):
        python_code(reply)


def test_an_objection_counts_only_without_code():
    assert objection("**CONTRADICTION:** 3 is\nnot 4") == "3 is not 4"
    assert objection("CONTRADICTION: none\n```python\nx = 1\n```") is None
    assert objection("CONTRADICTION: none\n<code>\nx = 1\n</code>") is None


@pytest.mark.parametrize(
    "reply", ['```\n```json\n{"a": [1]}\n```', 'As [asked]:\n```json\n{"a": [1]}\n```</s>']
)
def test_json_is_found_beside_a_stray_fence_or_a_tag(reply):
    assert document(reply, "json") == '{"a": [1]}'


@pytest.mark.parametrize(
    "after", ["", "\n\nThat shows how they are worded.", "\n\nThen count them:\n\n```python\nlen(df)\n```"]
)
def test_a_look_with_no_fence_ends_where_its_code_does(after):
    look = "# look\nkinds = df.kind\n\nkinds.unique()"
    assert proposal_in(look + after) == LookRequest(look)


def test_a_heading_above_a_fence_is_no_look():
    assert proposal_in("# Look\n\n```python\nlen(df)\n```").text == "len(df)"


def test_code_tags_can_hold_a_look_and_outrank_a_question():
    look = proposal_in("<code>\n# look\nprint(1)\n</code>")
    assert look == LookRequest("# look\nprint(1)")
    assert proposal_in("Question: what is x?\n<code>\nx = 1\n</code>").text == "x = 1"


@pytest.mark.parametrize(
    ("said", "prose"),
    [
        ("CONTRADICTION: The column was misnamed.", "The column was misnamed."),
        ("**CONTRADICTION:**\nThe column was misnamed.", "The column was misnamed."),
        ("CONTRADICTION: None.\nRenamed it.", "Renamed it."),
        ("There is no CONTRADICTION: it was misnamed.", "There is no CONTRADICTION: it was misnamed."),
    ],
)
def test_prose_beside_code_is_not_called_a_contradiction(said, prose):
    assert proposal_in(f"{said}\n```python\nx = 1\n```").prose == prose


@pytest.mark.parametrize(
    ("said", "assumptions"),
    [("none", []), ("None.", []), ("N/A", []), ("None of the ids repeat.", ["None of the ids repeat."])],
)
def test_saying_that_nothing_is_assumed_is_no_assumption(said, assumptions):
    answer = proposal_in(f"ASSUMPTION: {said}\n```python\nx = 1\n```")
    assert (answer.assumptions, answer.prose) == (assumptions, "")
