"""Run the demo notebook headless, printing each attempt as it ends."""

import os
import sys
import tempfile

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from services import CACHE

from agentnb.record import MIME_TYPE, from_json
from agentnb.render.text import attempt_text, inert, summary_text

NOTEBOOK = CACHE.parent / "notebooks" / "demo.ipynb"
EXECUTED = CACHE / "demo.ipynb"


class Narrator(NotebookClient):
    """Follows the live widgets by their titles, then prints the finished run."""

    title = ""

    def process_message(self, msg, cell, cell_index):
        data = msg["content"].get("data", {})
        for title in data.get("state", {}).get("titles", ()) if msg["msg_type"] == "comm_msg" else ():
            if title != self.title:
                self.title = title
                print(inert(title), flush=True)
        if msg["msg_type"] == "update_display_data" and MIME_TYPE in data:
            run = from_json(data[MIME_TYPE])
            print(
                "", *(attempt_text(run, n) for n in range(len(run.attempts))), "", summary_text(run), sep="\n"
            )
        return super().process_message(msg, cell, cell_index)


def announce(cell, **_):
    print(f"\n{cell.source}\n", flush=True)


def main():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTNB_STORE"] = folder  # an empty store, so that the answer comes from the model
        try:
            Narrator(notebook, timeout=None, on_cell_execute=announce, store_widget_state=False).execute()
        except CellExecutionError as error:
            sys.exit(f"{error.ename}: {error.evalue}")
        finally:
            nbformat.write(notebook, EXECUTED)
            print(f"\nThe executed notebook is {EXECUTED}")


if __name__ == "__main__":
    main()
