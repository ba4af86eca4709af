"""The widgets, completion and loading, through a real kernel."""

import json
import threading

import nbformat
from nbclient import NotebookClient

from agentnb.record import MIME_TYPE
from tests.kernels import Kernel, without_ports
from tests.scripted import Reply

CELL = "%%agent --no-audit\nSet `x` to two.\n---\nassert x == 2"


def html_in(message):
    return message["content"].get("data", {}).get("state", {}).get("value", "")


def test_a_run_streams_through_widgets_that_give_way_to_a_static_output(kernel, model):
    hold = threading.Event()
    model.says("x = 1", Reply("```python\nfirst_half = '<b>'\n" + " " * 20 + "\nx = 2\n```", hold=hold))
    messages = []
    for message in kernel.messages(kernel.send(CELL)):
        messages.append(message)
        if "first_half" in html_in(message):
            hold.set()
    assert hold.is_set()

    painted = [html_in(message) for message in messages]
    assert "x = " not in next(html for html in painted if "first_half" in html)
    assert not any("<b>" in html for html in painted)
    assert sum("✗</span> <strong>Attempt 1" in html for html in painted) == 1

    def of(kind):
        return [message["content"] for message in messages if message["msg_type"] == kind]

    (live,), (final,) = of("display_data"), of("update_display_data")
    assert "application/vnd.jupyter.widget-view+json" in live["data"]
    assert set(final["data"]) == {"text/plain", "text/html", MIME_TYPE}
    assert final["transient"] == live["transient"]
    assert {comm["comm_id"] for comm in of("comm_open")} == {comm["comm_id"] for comm in of("comm_close")}


def test_words_stream_as_words_and_not_as_an_attempt(kernel, model):
    hold = threading.Event()
    model.says(Reply("It is **because** of the join." + " " * 40 + "That is all.", hold=hold))
    for message in kernel.messages(kernel.send("%%agent\nWhy were rows lost?")):
        if "because" in html_in(message) and not hold.is_set():
            streamed = html_in(message)
            hold.set()
    assert "<strong>because</strong>" in streamed


def test_five_noisy_attempts_add_under_200_kb_to_a_notebook_that_nbclient_runs(model):
    noisy = "for n in range(20_000): print(n, '<row> & more')\nx = list(range({}, 5000))"
    model.says(*(noisy.format(n) for n in range(5)))
    tests = "\n".join(f"assert x == list(range({n}))" for n in range(6))
    sources = ["%load_ext agentnb", f"%%agent --no-raise\nMake `x`.\n---\n{tests}"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, config=without_ports(), timeout=300).execute()
    assert len(notebook.cells[1].outputs[0].data[MIME_TYPE]["attempts"]) == 5
    assert len(nbformat.writes(notebook).encode()) < 200_000
    assert "Attempt" not in json.dumps(notebook.metadata)


def test_tab_completes_flags_variables_and_checks(kernel):
    kernel.ok("flights = [1]; import json as flute\n%reload_ext agentnb")

    def completed(source):
        reply = kernel.client.complete(source, reply=True, timeout=120)["content"]
        return [(source[: reply["cursor_start"]] + match).split("\n")[-1] for match in reply["matches"]]

    assert completed("%%agent --max-it") == ["%%agent --max-iters"]
    assert completed("%%agent -n 2 -i other,fl") == ["%%agent -n 2 -i other,flights"]
    assert completed("%%agent --sandbox b") == ["%%agent --sandbox bubblewrap"]
    assert completed("%%agent\nDon't count `fl") == ["Don't count `flights"]
    assert completed("%%agent\nCount.\n---\nexpect(flights).rows(1).no_") == [
        "expect(flights).rows(1).no_nulls"
    ]
    assert "assert len(flights" in completed("%%agent\nDon't count.\n---\nassert len(fli")
    assert "assert flights.count" in completed("%%agent\nCount.\n---\nassert flights.cou")
    assert completed("%agent ins") == ["%agent insert"]
    assert "flute" in completed("fl")


def test_loading_is_light_and_says_so_if_the_lab_extension_is_missing(tmp_path):
    kernel = Kernel(tmp_path, cold=True)
    try:
        printed = kernel.ok(
            "import sys, jupyter_core.paths as paths\n"
            "paths.ENV_JUPYTER_PATH = paths.SYSTEM_JUPYTER_PATH = []\n"
            "%load_ext agentnb\n"
            "print({'httpx2', 'docker', 'pandas', 'numpy', 'pytest', 'ipywidgets'} & set(sys.modules))"
        ).printed
    finally:
        kernel.close()
    assert "without its JupyterLab extension" in printed
    assert printed.endswith("set()\n")


def test_a_replay_that_takes_a_while_shows_widgets_too(kernel, model):
    model.says("import time\ntime.sleep(2)\nx = 2")
    kernel.ok(CELL, "a")
    (live,) = (replayed := kernel.ok(CELL, "a")).contents("display_data")
    assert "application/vnd.jupyter.widget-view+json" in live["data"]
    assert (replayed.run.status, replayed.run.sent) == ("passed", [])


def test_a_replay_that_ends_before_the_delay_makes_no_widget(kernel, model):
    model.says("x = 2")
    kernel.ok(CELL, "a")
    kernel.ok("from agentnb.notebook import views\ndelay, views._DELAY = views._DELAY, 100")
    replayed = kernel.ok(CELL, "a")
    kernel.ok("views._DELAY = delay")
    assert (replayed.contents("comm_open"), replayed.run.status) == ([], "passed")
