"""Notebooks that break the schema, as other editors save them, and that papermill runs all the same."""

import json
from pathlib import Path

import nbformat
import pytest

from agentnb import AgentError
from agentnb.cli import notebook_file
from tests.notebooks import agentnb

SAMPLE = Path(__file__).parents[1] / "formats" / "run-1.ipynb"
NOTE = {"cell_type": "markdown", "source": "Hi", "outputs": [{"data": 1}], "execution_count": None}
SKIPPED = {"cell_type": "code", "source": "1 / 0", "metadata": {"tags": ["skip-execution"]}}
ODD_OUTPUTS = [
    None,
    {"text": ["a\n", "b"]},
    {"output_type": "display_data", "data": None},
    {"output_type": "x"},
]


def each_cell(**fields):
    return lambda book: [cell.update(fields) for cell in book["cells"]]


def without(key):
    return lambda book: [part.pop(key, None) for part in (book, *book["cells"])]


def with_odd_outputs(book):
    for cell in book["cells"]:
        for output in cell.get("outputs", []):
            output.pop("metadata", None)
        cell["outputs"] = [*ODD_OUTPUTS, *cell.get("outputs", [])]


SLIPS = {
    "no counts": without("execution_count"),
    "no metadata": without("metadata"),
    "no minor version": without("nbformat_minor"),
    "no ids": without("id"),
    "ids too early": lambda book: book.update(nbformat_minor=4),
    "one id": each_cell(id="same"),
    "numbers for ids": each_cell(id=7),
    "a count in quotes": each_cell(execution_count="3"),
    "nulls": each_cell(metadata=None, attachments=None),
    "odd metadata": each_cell(metadata={"tags": ["a", "a"], "collapsed": None, "scrolled": "no"}),
    "no tags": each_cell(metadata={"tags": None}),
    "odd outputs": with_odd_outputs,
    "no outputs": lambda book: book["cells"].append(dict(SKIPPED)),
    "Markdown with outputs": lambda book: book["cells"].append(dict(NOTE)),
    "another type of cell": lambda book: book["cells"].append({"cell_type": "sql", "source": "select 1"}),
}


def saved(*slips):
    book = json.loads(SAMPLE.read_text("utf-8"))
    for slip in slips:
        slip(book)
    Path("book.ipynb").write_text(json.dumps(book), "utf-8-sig")
    return book


@pytest.mark.parametrize("slip", SLIPS)
def test_export_finds_the_code_in_the_saved_output(slip):
    saved(SLIPS[slip])
    for name, *flags in (("plain.py", "--module"), ("plain.ipynb",)):
        result = agentnb("export", "book.ipynb", "-o", name, *flags)
        assert result.exit_code == 0, result.output
        assert "sum(numbers)" in Path(name).read_text("utf-8")


@pytest.mark.heavy
def test_verify_runs_it_and_a_repair_keeps_what_the_editor_added(monkeypatch, model):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    theirs = {
        "collapsed": None,
        "colab": {"base_uri": "x"},
        "application/vnd.databricks.v1+cell": {"nuid": "1"},
    }
    book = saved(
        *(
            SLIPS[slip]
            for slip in ("odd outputs", "no counts", "one id", "ids too early", "Markdown with outputs")
        ),
        each_cell(metadata=theirs, block_group="b"),
        lambda book: book["cells"].append(SKIPPED | {"outputs": ODD_OUTPUTS}),
        lambda book: book.update(metadata={"kernelspec": None, "deepnote": {"id": 1}}),
    )
    result = agentnb("verify", "book.ipynb", "--repair")
    assert (result.exit_code, model.requests) == (0, []), result.output
    new = json.loads(Path("book.repaired.ipynb").read_text("utf-8"))
    *cells, note, skipped = new["cells"]
    assert ["".join(c["source"]) for c in new["cells"]] == ["".join(c["source"]) for c in book["cells"]]
    assert all((cell["metadata"], cell["block_group"]) == (theirs, "b") for cell in cells)
    assert (note["outputs"], skipped["outputs"][0]["text"]) == (NOTE["outputs"], ["a\n", "b"])
    assert (new["metadata"]["deepnote"], new["nbformat_minor"], cells[0]["id"]) == ({"id": 1}, 5, "same")
    assert len({cell["id"] for cell in new["cells"]}) == len(book["cells"])


def test_a_notebook_of_format_3_is_read():
    nbformat.write(nbformat.read(SAMPLE, 4), "old.ipynb", version=3)
    assert list(notebook_file.read(Path("old.ipynb")).agent_cells) == [2]


@pytest.mark.parametrize(
    ("slip", "why"),
    [
        (lambda book: book["cells"][2].pop("source"), "cell 3 has no source"),
        (each_cell(source=[1]), "cell 1 has no source"),
        (lambda book: book["cells"].append("x"), "cell 4 has no type"),
        (lambda book: book.pop("cells"), "no list of cells"),
        (lambda book: book.update(nbformat=9), "no notebook format 9"),
    ],
)
def test_a_file_whose_cells_cannot_be_told_is_refused_with_the_place(slip, why):
    saved(slip)
    with pytest.raises(AgentError, match=why):
        notebook_file.read(Path("book.ipynb"))
