"""What a kernel answers when a reloaded page asks. tests/browser/test_reload.py has the page's side."""

import json

from agentnb.record import MIME_TYPE
from tests.scripted import held

CELL = "%%agent --no-audit --max-iters 1\nSet `x`.\n---\nassert x > 1"


def announce(kernel, notebook, *ids):
    magics = "get_ipython().magics_manager.registry['AgentMagics']"
    cells, details = [[id, ""] for id in ids], {"notebook": notebook, "sources": {}, "errors": []}
    calls = (
        f"{magics}.notebook_cells({json.dumps(cells)!r}), {magics}.notebook_details({json.dumps(details)!r})"
    )
    kernel.finish(kernel.client.execute(calls, silent=True))


def ask(kernel, **content):
    kernel.client.control_channel.send(kernel.client.session.msg("kernel_info_request", content))
    return kernel.client.get_control_msg(timeout=60)["content"]


def latest(kernel, notebook, since=0):
    return ask(kernel, agentnb={"notebook": notebook, "since": since})["agentnb"]


def test_a_busy_kernel_gives_each_notebook_its_own_runs_once(kernel, model):
    model.says(reply := held("y = 1", "x = 0"))
    announce(kernel, "one", "a", "b")
    request = kernel.send(CELL, "b")
    assert model.called.wait(120)
    during = latest(kernel, "one")
    assert [(run["id"], run["ended"]) for run in during["runs"]] == [("b", None)]
    assert latest(kernel, "two")["runs"] == []

    reply.hold.set()
    executed = kernel.finish(request)
    after = latest(kernel, "one", during["now"])
    shown, error = after["runs"][0]["outputs"]
    assert shown["data"][MIME_TYPE] == executed.bundle[MIME_TYPE]
    assert error["traceback"] == executed.reply["traceback"]
    assert latest(kernel, "one", after["now"])["runs"] == []

    kernel.ok("x = 2", "b")  # it has become a plain cell
    assert latest(kernel, "one")["runs"] == []
    assert ask(kernel).keys() >= {"status", "language_info"}
