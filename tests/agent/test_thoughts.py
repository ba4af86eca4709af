import pytest

from agentnb.agent.replies import UnusableReply, document, python_code, streaming_answer

DRAFT, ANSWER = "```python\nxs = xs[:1]\n```", "```python\ntotal = sum(xs)\n```"
pytestmark = pytest.mark.parametrize("tag", ["think", "thinking", "thought", "reasoning"])


@pytest.mark.parametrize(
    "reply",
    [
        f"<T>Perhaps\n{DRAFT}\nNo, keep them all.</T>\n{ANSWER}",
        f"<T>{DRAFT}</T>{ANSWER}",
        f"Let me see. <T>It's\n{DRAFT}\nisn't it?</T>Here:\n{ANSWER}",
        f"<T>One.</T>\n<T>\n{DRAFT}\n</T>\n{ANSWER}",
        f"{ANSWER}\n<T>Or else\n```python\ntotal = 0\n```\n</T>",
        f"{ANSWER}\n<T>Or else\n```python\ntotal = 0\n```",
        f"Perhaps\n{DRAFT}\nNo, that's wrong.</T>\n{ANSWER}",
        f"<T>\n```python\nxs = xs[:1]\n</T>\n{ANSWER}",
        f"<T>\n```python\nend = '</T> '\n```\n{DRAFT}\n</T>\n{ANSWER}",
        f'<T>It ends with `</T>`.\n{DRAFT}\nThey said "all"</T>{ANSWER}',
        f"<T>\n{DRAFT}\n</T>\ntotal = sum(xs)",
        f"I ignore any <T> tag.\n{ANSWER}",
        f"{ANSWER}\nIt ignores any </T> tag.",
    ],
)
def test_a_draft_is_never_the_program(tag, reply):
    assert python_code(reply.replace("T>", f"{tag}>"), ("total",)) == "total = sum(xs)"


def test_a_reply_that_ends_while_thinking_has_no_program(tag):
    with pytest.raises(UnusableReply):
        python_code(f"<{tag}>Perhaps\n{DRAFT}\n")


@pytest.mark.parametrize("form", ["```python\n{}\n```", "<T>Hm.</T>\n```python\n{}\n```\nDone.", "{}"])
@pytest.mark.parametrize(
    "code",
    [
        'total = re.sub(r"<T>.*?</T>", "", text)',
        'total = """\n<T>\nWhy.\n</T>\n"""',
        "total = text.split('</T>')[-1]  # after </T>",
        "a = 1\n# drop <T> and </T>\ntotal = a",
    ],
)
def test_code_that_holds_the_tag_is_unharmed(tag, code, form):
    reply, code = (text.replace("T>", f"{tag}>") for text in (form.format(code), code))
    assert python_code(reply, ("total",)) == code


def test_a_string_with_fences_and_tags_is_unharmed(tag):
    code = f'total = """\n<{tag}>\n```python\nx\n```\n</{tag}>\n"""'
    assert python_code(f"````python\n{code}\n````") == code


def test_no_draft_shows_while_the_reply_arrives(tag):
    reply = f"<{tag}>Perhaps\n{DRAFT}\nNo.</{tag}>\n{ANSWER}"
    shown = [streaming_answer(reply[:end]) for end in range(len(reply) + 1)]
    assert not any("xs[" in text or "Perhaps" in text for text in shown)
    assert shown[-1] == "total = sum(xs)"


def test_a_document_loses_its_thought_and_keeps_its_own_tags(tag):
    answer = f'{{"why": "<{tag}>a</{tag}> b"}}'
    assert document(f'<{tag}>{{"why": 1}}</{tag}>{answer}', "json") == answer
    text = "<answer>4</answer>\n<reasoning>\n2 + 2\n</reasoning>"
    assert document(f"<{tag}>Five?</{tag}>\n{text}", "text") == text
