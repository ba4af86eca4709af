"""Run the demo notebook headless, printing each attempt as it ends.

Usage: demo.py EXECUTED_NOTEBOOK
"""

import html
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

from agentnb.record import MIME_TYPE, from_json
from agentnb.render.html import part_html
from agentnb.render.text import inert, summary_text

NOTEBOOK = Path(__file__).parent.parent / "notebooks" / "demo.ipynb"


class Narrator(NotebookClient):
    """Prints each attempt's widget as it appears, and then the finished run."""

    printed = 0

    def process_message(self, msg, cell, cell_index):
        data = msg["content"].get("data", {})
        widget = data.get("state", {}).get("value", "") if msg["msg_type"] == "comm_open" else ""
        if 'class="agentnb-attempt' in widget:
            self.printed += 1
            print(section_text(widget), end="\n\n", flush=True)
        if msg["msg_type"] == "update_display_data" and MIME_TYPE in data:
            run = from_json(data[MIME_TYPE])
            for position in range(self.printed, len(run.attempts)):  # ended between two paints
                print(section_text(part_html("section", run, position, True)), end="\n\n")
            print(summary_text(run))
        return super().process_message(msg, cell, cell_index)


def section_text(section):
    """Without its diff, and with all but the heading indented."""
    section = re.sub(r'(?s)<details class="agentnb-aside">.*?</details>', "", section).replace(
        "<pre", "\n<pre"
    )
    lines = html.unescape(re.sub(r"<[^>]*>", "", section)).splitlines()
    return inert("\n    ".join(filter(str.strip, lines)))


def announce(cell, **_):
    print(f"\n{cell.source}\n", flush=True)


def main(executed):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    executed.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTNB_STORE"] = folder  # an empty store, so that the answer comes from the model
        no_ports = Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})
        try:
            Narrator(notebook, config=no_ports, on_cell_execute=announce, store_widget_state=False).execute()
        except CellExecutionError as error:
            sys.exit(f"{error.ename}: {error.evalue}")
        finally:
            nbformat.write(notebook, executed)
            print(f"\nThe executed notebook is {executed}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
