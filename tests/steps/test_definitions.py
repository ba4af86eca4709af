"""The file of definitions, as people save it, and what it means for a replay."""

import os
from pathlib import Path

import pytest

import agentnb
from agentnb import AgentError
from agentnb.steps.definitions import LARGEST, add_definition, digests, read_definitions
from tests.scripted import Reply

FILE = Path(".agentnb/definitions.md")
BOTH = ["- Revenue leaves out refunds", "- A café's year starts in April"]


def save(content):
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_bytes(content if isinstance(content, bytes) else content.encode())


def read():
    return read_definitions(".agentnb")


@pytest.mark.parametrize(
    "text",
    [
        "Revenue leaves out refunds\nA café's year starts in April",
        "\ufeff* Revenue leaves out refunds  \r\n\r\n+ A café's year starts in April\r\n",
        "1. A cafe\u0301's year starts in April\r2) Revenue\u00a0leaves  out\trefunds\r",
        "# Ours\n\n## Money\n- Revenue leaves\n  out refunds\n---\n- \n  • A café's year starts in April\n",
        "<!-- old:\n- Revenue counts refunds\n-->\n" + "\n".join(BOTH * 2),
    ],
)
def test_layout_does_not_make_other_definitions(text):
    save(text)
    assert digests(read()) == digests(BOTH)


def test_a_heading_is_sent_since_it_may_name_what_is_defined():
    save("## Churn\nNo order in 90 days\n-5 means 'no  answer'\n1.5 is the rate\n- # of orders is distinct")
    assert read() == [
        "## Churn",
        "- No order in 90 days",
        "- -5 means 'no  answer'",
        "- 1.5 is the rate",
        "- # of orders is distinct",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("café".encode("cp1252"), "not UTF-8"),
        ("café".encode("utf-16"), "not UTF-8"),
        (b"x" * (LARGEST + 1), "20,000 bytes"),
        ("<<<<<<< HEAD\n- a\n=======\n- b\n>>>>>>> theirs\n", "merge conflict"),
    ],
    ids=["cp1252", "utf-16", "large", "conflict"],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(content, cause):
    save(content)
    before = FILE.read_bytes()
    with pytest.raises(AgentError, match=f"definitions.md.*{cause}"):
        add_definition(".agentnb", "More", "")
    assert FILE.read_bytes() == before


@pytest.mark.parametrize("make", [lambda: FILE.symlink_to("../private"), FILE.mkdir, lambda: os.mkfifo(FILE)])
def test_only_a_plain_file_is_read(make):
    Path("private").write_text("mine")
    FILE.parent.mkdir()
    make()
    with pytest.raises(AgentError, match="is a link or no file"):
        read()


def test_a_line_is_added_once_in_the_files_own_manner_and_within_the_limit():
    save("# Ours\r\n* One")
    for text in ("Two", "Two", "One"):
        add_definition(".agentnb", text, "")
    with pytest.raises(AgentError, match="20,000 bytes"):
        add_definition(".agentnb", "x" * LARGEST, "")
    assert FILE.read_bytes() == b"# Ours\r\n* One\r\n- Two\r\n"


def test_a_line_that_was_edited_comes_back_only_from_another_cell():
    add_definition(".agentnb", "Late is 15 minutes", "a")
    save("- Late is 30 minutes\n")
    for cell in ("a", None):
        assert "edited or removed" in add_definition(".agentnb", "Late is 15 minutes", cell)
    assert read() == ["- Late is 30 minutes"]
    add_definition(".agentnb", "Late is 15 minutes", "b")
    assert len(read()) == 2


def test_they_go_with_tests_code_and_documents_whatever_the_templates(model):
    save("Revenue leaves out refunds {{ 1 + 1 }}\npassword='hunter2-canary'")
    Path(".agentnb/prompts").mkdir()
    for name in ("system", "tests-system", "document-system", "code", "tests", "document"):
        Path(f".agentnb/prompts/{name}.md").write_text("Do it." if "system" in name else "{{ task }}")
    model.says("assert revenue == 3", "revenue = 3", Reply("Three."))
    agentnb.solve("Give the total as `revenue`.", audit=False)
    agentnb.produce("Report the revenue.", lambda text: None)
    assert ["leaves out refunds {{ 1 + 1 }}" in model.prompt(call) for call in range(3)] == [True] * 3
    assert "canary" not in model.heard


def test_a_new_one_replays_with_a_note_and_an_edited_one_asks_again(model):
    def solve(task="Make `n`.", **settings):
        return agentnb.solve(task, "assert n > 0", audit=False, **settings)

    save("Late is 15 minutes\n")
    model.says("n = 15")
    solve()
    save("# Ours\n- Early is 5 minutes\n- Late is 15 minutes\n")
    for _ in range(2):
        run = solve()
        assert (run.sent, ["definition" in note for note in run.notes]) == ([], [True])
    solve(replay=False)  # the model has now seen both, and has written the same code
    assert solve().notes == []

    save("- Early is 5 minutes\n- Late is 30 minutes\n")
    assert "edited or removed 1 definition" in solve(offline=True).reason
    model.says("n = 30")
    assert (solve().value, solve(offline=True).value) == (30, 30)
    assert "n = 15" in model.heard

    solve(adopted := "Make `n`.\nReading: Refunds do not count")
    add_definition(".agentnb", "Refunds do not count", "")
    assert (solve(adopted).notes, len(solve().notes)) == ([], 1)
