"""A notebook from its JSON, as any editor may have saved it.

Like papermill, this does not hold a file to the schema. It fills in what is absent, and keeps what is extra.
"""

from typing import Any

import nbformat
from nbformat import NotebookNode

from agentnb.cell.source import fresh_name

_FIRST_WITH_IDS = 5  # minor version
_BUNDLE: dict[str, Any] = {"data": {}, "metadata": {}}
_OUTPUTS: dict[str, dict[str, Any]] = {
    "display_data": _BUNDLE,
    "execute_result": _BUNDLE,
    "stream": {"name": "stdout", "text": ""},
    "error": {"ename": "", "evalue": "", "traceback": []},
}


def node_of(saved: Any) -> NotebookNode:
    """Raises ValueError, which says why, if there is no telling what its cells are."""
    if not (isinstance(saved, dict) and isinstance(version := saved.get("nbformat"), int)):
        raise ValueError("it has no `nbformat`")
    if version not in nbformat.versions:
        raise ValueError(f"there is no notebook format {version}")
    _fill(saved, {"metadata": {}, "nbformat_minor": 0})
    if version < nbformat.current_nbformat:
        old = nbformat.versions[version].to_notebook_json(saved)
        saved = nbformat.convert(old, nbformat.current_nbformat)
    if not isinstance(cells := saved.get("cells"), list):
        raise ValueError("it has no list of cells")
    for number, cell in enumerate(cells, 1):
        _complete(cell, number)
    if saved["nbformat_minor"] >= _FIRST_WITH_IDS or any("id" in cell for cell in cells):
        saved["nbformat_minor"] = max(saved["nbformat_minor"], _FIRST_WITH_IDS)
        _give_ids(cells)
    node: NotebookNode = nbformat.v4.to_notebook_json(saved)
    return node


def _fill(part: dict[str, Any], defaults: dict[str, Any]) -> None:
    for key, default in defaults.items():
        kinds = (str, list) if key in ("text", "source") else type(default)
        if not isinstance(part.get(key), kinds):
            part[key] = default


def _is_text(value: object) -> bool:
    return all(isinstance(line, str) for line in (value if isinstance(value, list) else [value]))


def _complete(cell: Any, number: int) -> None:
    if not (isinstance(cell, dict) and isinstance(cell.get("cell_type"), str)):
        raise ValueError(f"cell {number} has no type")
    _fill(cell, {"metadata": {}} if cell["cell_type"] == "code" else {"metadata": {}, "source": ""})
    if not _is_text(cell.get("source")):
        raise ValueError(f"cell {number} has no source")
    if not isinstance(cell["metadata"].get("tags", []), list | str):
        del cell["metadata"]["tags"]
    if attachments := cell.pop("attachments", None):
        bundles = attachments.items() if isinstance(attachments, dict) else ()
        cell["attachments"] = {name: bundle for name, bundle in bundles if isinstance(bundle, dict)}
    if cell["cell_type"] == "code":
        _fill(cell, {"outputs": []})
        cell.setdefault("execution_count", None)
        cell["outputs"] = [_as_output(output) for output in cell["outputs"] if isinstance(output, dict)]


def _as_output(output: dict[str, Any]) -> dict[str, Any]:
    _fill(output, {"output_type": "stream" if "text" in output else "display_data"})
    _fill(output, _OUTPUTS.get(output["output_type"], {}))
    if not _is_text(output.get("text", "")):
        output["text"] = str(output["text"])
    if output["output_type"] == "execute_result":
        output.setdefault("execution_count", None)
    return output


def _give_ids(cells: list[dict[str, Any]]) -> None:
    """Stored steps go by their cells' ids, so the first cell that has one keeps it."""
    saved = [cell["id"] if isinstance(cell.get("id"), str) else "" for cell in cells]
    taken, seen = set(saved), {""}
    for number, (cell, id) in enumerate(zip(cells, saved, strict=True), 1):
        if id in seen:
            cell["id"] = fresh_name(f"cell-{number}", taken)
            taken.add(cell["id"])
        seen.add(id)
