"""Run a notebook in JupyterLab against the configured endpoint, and save a picture of an agent cell.

    python scripts/screenshot.py notebooks/demo.ipynb docs/screenshot.png

The notebook runs in its own folder, up to that cell, and is not saved. Stored code is not replayed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.browser.pages import APP_OPTIONS, NotebookPage, browser_context
from tests.servers import Server

NO_CURSOR = """
.jp-cell-toolbar, .jp-Collapser { visibility: hidden !important }
.jp-Cell { outline: none !important; box-shadow: none !important }
"""


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("notebook", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--cell", type=int, default=1, help="which agent cell, from 1")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1000, help="of the window, in pixels")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for each cell")
    return parser.parse_args()


def photograph(notebook: NotebookPage, options: argparse.Namespace) -> str:
    """Returns the run's headline."""
    page = notebook.page
    agents = [n for n, source in enumerate(notebook.sources) if source.lstrip().startswith("%%agent")]
    if not 1 <= options.cell <= len(agents):
        sys.exit(f"{options.notebook} has {len(agents)} agent cells, so --cell {options.cell} names none.")
    index = agents[options.cell - 1]
    notebook.ask("context.save = async () => {}; 0")  # autosave would write to the original
    if options.dark:
        notebook.theme("JupyterLab Dark")
    notebook.wait_for_kernel()
    notebook.command("notebook:clear-all-cell-outputs")
    for n in range(index + 1):
        notebook.ask(f"content.activeCellIndex = {n}")
        notebook.command("notebook:run-cell")
        state = f"{notebook.PANEL}.model.cells.get({n})"
        page.wait_for_function(
            f"{state}.type !== 'code' || !{state}.sharedModel.source.trim() || {state}.executionCount",
            timeout=options.timeout * 1000,
        )
        outputs = notebook.ask(f"model.cells.get({n}).outputs?.toJSON()") or []
        for raised in (output for output in outputs if output["output_type"] == "error"):
            if n < index or raised["ename"] not in ("RunFailed", "AnswerNeeded"):
                sys.exit(f"Cell {n + 1} raised {raised['ename']}: {raised['evalue']}")

    cell = page.locator(".jp-Notebook .jp-Cell.jp-mod-active")
    headline = cell.locator(".agentnb-run .agentnb-headline").inner_text()
    page.add_style_tag(content=NO_CURSOR)
    page.set_viewport_size({"width": options.width, "height": int(cell.bounding_box()["height"]) + 400})
    cell.screenshot(path=options.picture)
    return headline


def main() -> None:
    options = arguments()
    if not options.notebook.is_file():
        sys.exit(f"There is no notebook at {options.notebook}.")
    with tempfile.TemporaryDirectory() as home:
        variables = {"AGENTNB_REPLAY": "off", **os.environ}
        server = Server(Path(home), options.notebook.resolve().parent, variables, *APP_OPTIONS)
        try:
            size = {"width": options.width, "height": 1600}
            with browser_context(viewport=size, device_scale_factor=2) as context:
                context.set_default_timeout(120_000)
                print(photograph(NotebookPage(context.new_page(), server, options.notebook.name), options))
        finally:
            server.close()


if __name__ == "__main__":
    main()
