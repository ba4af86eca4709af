"""Notebook files, and the command line that works on them."""

from pathlib import Path

import nbformat
from click.testing import CliRunner
from nbclient import NotebookClient

from agentnb.cli import main
from agentnb.record import Attempt, Run
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store
from tests.kernels import without_ports

LOAD = "%load_ext agentnb"


def agentnb(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def write(path, *sources):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), path)
    return path


def read(path):
    return nbformat.read(path, 4)


def demo_cell():
    """The one in the README's picture."""
    cells = read(Path(__file__).parents[1] / "notebooks/demo.ipynb").cells
    return next(cell.source for cell in cells if cell.source.startswith("%%agent"))


def edit(path, old, new):
    notebook = read(path)
    cell = next(cell for cell in notebook.cells if old in cell.source)
    cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, path)


def run_all(path):
    """Execute it in a new kernel and save it, as a user would."""
    notebook = read(path)
    NotebookClient(
        notebook,
        config=without_ports(),
        startup_timeout=180,
        resources={"metadata": {"path": Path(path).parent}},
    ).execute()
    nbformat.write(notebook, path)
    return notebook


def entry(task, code, tests="", inputs=(), outputs=(), **fields):
    names = {"input_names": list(inputs), "output_names": list(outputs)}
    return Entry.of(Run(task, tests=tests, attempts=[Attempt(code)], **names, **fields))


def stored(task, code, tests="", inputs=(), outputs=(), flags="", folder=".agentnb", **fields):
    """An agent cell, with `code` in the store as if it had passed."""
    Store(folder, print).save(entry(task, code, tests, inputs, outputs, **fields))
    return f"%%agent {flags}\n{task}\n---\n{tests}"


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
