"""A plan that has passed, as a notebook that has been run from the top."""

from nbformat import NotebookNode, v4

from agentnb.record import Run
from agentnb.render.bundle import outputs
from agentnb.render.plan_cells import step_cells, write_up_cell

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
    "language_info": {"name": "python"},
}


def notebook_of(run: Run) -> NotebookNode:
    cells = [
        v4.new_code_cell("%load_ext agentnb", id="load", execution_count=1),
        v4.new_markdown_cell(write_up_cell(run), id="write-up"),
    ]
    for count, ((id, source), step) in enumerate(zip(step_cells(run).items(), run.steps, strict=True), 2):
        shown = [v4.new_output("display_data", data) for data in outputs(step)]
        cells.append(v4.new_code_cell(source, id=id, execution_count=count, outputs=shown))
    node: NotebookNode = v4.new_notebook(cells=cells, metadata=_METADATA)
    return node
