import re
from pathlib import Path

import pytest

from agentnb import AgentError, produce, solve
from agentnb.agent.prompts import BUILT_IN, Prompts
from tests.notebooks import agentnb
from tests.scripted import Reply


def override(name, text, store=".agentnb"):
    path = Path(store, "prompts", f"{name}.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def test_edited_copies_shape_the_tests_the_code_the_failures_and_the_revision(model):
    names = ("tests", "code", "failures", "revise")
    assert agentnb("prompts", "--copy", *names).exit_code == 0
    for name in names:
        override(name, f"OUR {name}\n" + Path(f".agentnb/prompts/{name}.md").read_text())
    model.says("assert total == sum(numbers)", "total = 0", "total = sum(numbers)")

    run = solve("Add `numbers` up as `total`.", inputs={"numbers": [1, 2]}, audit=False)

    assert run.outputs == {"total": 3}
    heard = [re.findall(r"OUR (\w+)", model.prompt(call)) for call in range(3)]
    assert heard == [["tests"], ["code"], ["code", "revise", "failures"]]


def test_the_folder_follows_the_store_and_an_edit_needs_no_restart(endpoint):
    endpoint.says(Reply("yes"))
    for wording in ("First", "Second"):
        override("document", f"\ufeff{wording}: {{{{ task }}}} {{{{ guidelines }}}}", store="house")
        produce("Agree.", lambda text: None, store="house", guidelines="Be brief.", replay=False)
        assert endpoint.requests[-1]["messages"][1]["content"] == f"{wording}: Agree. Be brief."


def test_a_task_is_never_read_as_a_template(endpoint):
    endpoint.says(Reply("yes"))
    produce("Explain {{ 6 * 7 }} and {% if <b> %}.", lambda text: None)
    assert "Explain {{ 6 * 7 }} and {% if <b> %}." in endpoint.heard


@pytest.mark.parametrize(
    ("third_line", "why"),
    [
        (b"{% if %}", "Expected an expression"),
        (b"{{ tsak }}", "'tsak' is undefined"),
        (b"{{ task | shout }}", "shout"),
        (b"{{ 1 / 0 }}", "division by zero"),
        (b"{{ task.__class__ }}", "unsafe"),
        (b"{% include 'other.md' %}", "no loader"),
        (b"caf\xe9", "utf-8"),
    ],
)
def test_a_broken_template_names_its_file_and_line(endpoint, third_line, why):
    override("document", b"one\ntwo\n" + third_line + b"\nfour")
    with pytest.raises(AgentError, match=rf"document\.md, line 3, is broken: .*{why}.*\nIt can use: .*task"):
        produce("Agree.", lambda text: None)
    assert not endpoint.requests


@pytest.mark.parametrize("name", [path.stem for path in BUILT_IN.glob("*system.md")])
def test_guidelines_reach_every_role(name):
    values = {"kind": "text", "most": 5, "looks": 5, "no_values_shown": True, "words": True, "readings": True}
    values |= {"may_plan": True, "sees_values": True}
    assert "Use metres." in Prompts(".agentnb", "Use metres.").render(name, **values).splitlines()


@pytest.mark.parametrize(
    ("link", "target"), [("prompts/document.md", "home/document.md"), ("prompts", "home")]
)
def test_a_link_in_the_store_sends_no_file(endpoint, link, target):
    Path("home").mkdir()
    Path("home/document.md").write_text("My diary")
    (path := Path(".agentnb", link)).parent.mkdir(parents=True)
    path.symlink_to(Path(target).resolve())
    with pytest.raises(AgentError, match=f"{link} is a link"):
        produce("Agree.", lambda text: None)
    assert not endpoint.requests


def test_a_leftover_copy_is_named_in_one_line(endpoint):
    override("afresh", "Try again.")
    endpoint.says(Reply("yes"))
    (note,) = produce("Agree.", lambda text: None).notes
    assert note.startswith(".agentnb/prompts/afresh.md is not used")
