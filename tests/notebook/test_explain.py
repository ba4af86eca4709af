"""`%agent explain`."""

import json
from pathlib import Path

import pytest

from agentnb.notebook.outputs import LONGEST, as_shown
from tests.scripted import Reply, code

pytestmark = pytest.mark.shared_kernel

ORDERS = "import pandas as pd\norders = pd.DataFrame({'city': ['Oslo', None], 'amount': [4711, 5]})"
WRAPPERS = """\
def wrappers(function):
    inner = __import__("inspect").getclosurevars(function).nonlocals.get("usual")
    return 1 + wrappers(inner) if inner else 0"""


def explained(kernel, model, line=""):
    model.says(Reply("Because."))
    assert kernel.ok(f"%agent explain {line}").run.summary == "Because."
    return model.heard


def in_lab(kernel, model, *sources, outputs=None):
    """Explain the cell above, among cells whose ids are their numbers. An older extension has no outputs."""
    cells = {str(n): source for n, source in enumerate([*sources, "%agent explain"])}
    order = [(id, source * source.startswith("%%agent")) for id, source in cells.items()]
    details = {"notebook": "n", "sources": cells, "errors": []} | ({"outputs": outputs} if outputs else {})
    magics = "get_ipython().magics_manager.registry['AgentMagics']"
    calls = (
        f"{magics}.notebook_cells({json.dumps(order)!r}), {magics}.notebook_details({json.dumps(details)!r})"
    )
    kernel.finish(kernel.client.execute(calls, silent=True))
    model.says(Reply("Because."))
    kernel.ok("%agent explain", str(len(sources)))
    return model.heard


def test_the_last_plain_cell_goes_as_written_with_all_that_it_showed(kernel, model):
    assert "No plain cell has run" in kernel.execute("%agent explain").error
    Path("orders.csv").write_text("a\n1\n")
    kernel.ok(ORDERS)
    cell = (
        "import sys\nreport = 'kept: ' + str(7 * 111)  # from `orders.csv`\nprint(report)\n"
        "print(6 * 111, file=sys.stderr)\ndisplay(5 * 111)\nkept = orders.dropna()\n4 * 111"
    )
    kernel.ok(cell)
    kernel.ok("# only a comment")
    heard = explained(kernel, model, "why's a row gone?")
    assert all(text in heard for text in (cell, "kept: 777\n666\n555\n444", "why's a row gone?", "`kept`"))

    kernel.execute("print(3 * 111)\norders.amount[len(orders) * 111]")
    heard = explained(kernel, model)
    assert all(text in heard for text in ("333", "KeyError: 222"))
    heard = explained(kernel, model, "--share schema what is wrong?")
    assert ("KeyError" in heard, [text for text in ("333", "222", "4711") if text in heard]) == (True, [])

    model.says()
    for line, said in [("--shar schema why", "--share?"), ("why --share schema", "before"), ("-o x", "only")]:
        assert said in kernel.execute(f"%agent explain {line}").error
    assert "Skipped" in kernel.ok("%agent explain --offline").printed
    assert not model.requests


def test_it_looks_but_binds_stores_and_replaces_nothing(kernel, model):
    kernel.ok(ORDERS)
    model.says("len(orders)")
    kernel.ok("%%agent\nHow many orders?")
    stored = set(Path(".agentnb").rglob("*"))
    kernel.ok("kept = orders.dropna()")
    model.says("# look\nint(kept.amount.sum()) + 1", Reply(f"Use this.\n{code('kept = orders').text}"))
    run = kernel.ok("%agent explain --context named --strict what is `kept`, or `other`?").run
    assert (run.status, run.attempts, "kept = orders" in run.summary) == ("answered", [], True)
    assert "4712" in model.prompt(1)
    assert (kernel.value("len(kept), _"), set(Path(".agentnb").rglob("*"))) == ("(1, 2)", stored)
    assert kernel.ok("%agent insert").inserted_code == ["len(orders)"]
    model.says("1")
    kernel.ok("%%agent\nAnd now?")
    assert "The last task: How many orders?" in model.heard


def test_secrets_stay_behind_also_in_a_long_output(kernel, model):
    Path("users.csv").write_text("user,password\n" + "".join(f"u{n},canary{n}x\n" for n in range(20_000)))
    kernel.ok("text = 'canary-text'\ndef reveal():\n    return text")
    for cell in (
        "password = 'canary-label'\nprint(password, reveal())",
        "for line in open('users.csv'):\n    print(line, end='')",
        "raise ValueError('no login for ' + text)",
    ):
        kernel.execute(cell)
        heard = explained(kernel, model)
        assert ("canary" in heard, "[masked]" in heard, len(heard) < 2.5 * LONGEST) == (False, True, True)


def test_a_table_that_is_too_large_to_copy_does_not_stand_in_the_way(kernel, model):
    kernel.ok("import numpy as np\nbig = np.ones(10**6)\nbig.size // 8")
    assert "125000" in explained(kernel, model, "--max-input 1MB")


def test_plain_cells_run_as_they_did(kernel, model):
    kernel.ok("import sys\nstream, write = sys.stdout, sys.stdout.write")
    done = kernel.ok("print(sys.stdout is stream, write('a'), sys.stdout.write('bc'))")
    assert done.printed == "abcTrue 1 2\n"
    assert "TypeError" in kernel.execute("sys.stdout.write(b'x')").error
    depths = {
        kernel.ok(f"{WRAPPERS}\nprint(wrappers(get_ipython().display_pub.publish))").printed for _ in "ab"
    }
    assert depths == {"1\n"}
    kernel.ok("%%capture\nprint(8 * 111)")
    assert "888" not in explained(kernel, model)


def test_a_cell_that_ran_before_agentnb_was_loaded_is_known_by_its_source_and_error(kernel, model):
    kernel.restart(load=False)
    kernel.execute("{}[2 * 111]  # mine")
    kernel.ok("%load_ext agentnb")
    heard = explained(kernel, model)
    assert all(text in heard for text in ("# mine", "KeyError: 222", "not known"))


def test_in_lab_it_is_about_the_cell_above(kernel, model):
    first, second = "print(2 * 111)  # first", "print(3 * 111)  # second"
    kernel.ok(first, "0")
    kernel.ok(second, "9")
    heard = in_lab(kernel, model, first, "", "%agent explain why")
    assert ("# first" in heard, "222" in heard, "333" in heard) == (True, True, False)
    heard = in_lab(kernel, model, first, "never_ran()", outputs={"1": "saved \x1b[31moutput"})
    assert all(text in heard for text in ("never_ran()", "saved output"))
    assert "Passed 7" in in_lab(kernel, model, "%%agent\nMake `n`.\n---\nassert n", outputs={"0": "Passed 7"})


def test_an_agent_cells_hidden_tests_and_secrets_are_not_explained(kernel, model):
    kernel.ok("import pandas as pd\ntruth = pd.DataFrame({'canary_column': [3]})")
    cell = "%%agent -n 1\nMake `n`.\n---\nassert n\n--- hidden\nassert n == len(truth), 'canary'"
    assert "canary" not in in_lab(kernel, model, cell, outputs={"0": "failed: canary"})
    model.says("n = 5 * 111")
    shown = kernel.execute(cell, "0").bundle["text/plain"]
    heard = in_lab(kernel, model, cell, outputs={"0": f"{shown} canary"})
    assert ("n = 5 * 111" in heard, "canary" in heard, "truth" in heard) == (True, False, False)
    for cell, shown in [
        ("%%agent\nList them.", "user  password\nann   swordfish"),
        ("%%agent --share schema\nWho?", "swordfish"),
    ]:
        assert "swordfish" not in in_lab(kernel, model, cell, outputs={"0": shown})


def test_an_output_is_cut_between_lines_and_loses_what_was_written_over():
    assert as_shown("10%\r50%\r100%\r\ndone\n") == "100%\ndone"
    lines = as_shown("".join(f"line {n} ends\n" for n in range(9999))).replace(" […] ", "").split("\n")
    assert (lines[0], lines[-1]) == ("line 0 ends", "line 9998 ends")
    assert all(line.startswith("line ") and line.endswith(" ends") for line in lines)
    assert len(as_shown("x" * 10**6)) <= LONGEST
