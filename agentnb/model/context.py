"""What the model is told about a task's inputs and files."""

from typing import Any

from agentnb.cell.task import Task, words
from agentnb.model import granted_files
from agentnb.model.calls import Model
from agentnb.model.inventory import by_relevance, inventory
from agentnb.model.sharing import SharingPolicy
from agentnb.values.outline import outline

# In characters.
_ALL_INPUTS, _ONE_INPUT, _USEFUL, _KIND_ALONE = 8000, 2000, 700, 20


def facts(task: Task, sharing: SharingPolicy) -> dict[str, Any]:
    """The values for a document's template. They pick its folder in the store, so their wording is fixed."""
    mentioned = words(f"{task.text}\n{task.suite.tests}")
    limit = min(_ONE_INPUT, _ALL_INPUTS // max(1, len(task.inputs)))
    inputs = {name: sharing.describe(value, mentioned, limit) for name, value in task.inputs.items()}
    return _facts(task, inputs, granted_files.for_document(task.files, sharing))


def code_request(template: str, task: Task, model: Model, **more: object) -> str:
    """Ask for code or tests. The notebook has its own template, so older copies of the others gain it."""
    mentioned = {word.casefold() for word in words(f"{task.text}\n{task.suite.tests}")}
    files = granted_files.for_code(task.files, model.sharing, mentioned)
    values = _facts(task, _profiles(task, model.sharing), files)
    values |= {"test_only": task.test_only if task.reserved else (), "missing": task.missing, **more}
    values["sample"] = model.sample
    values["files"] += [f"Write the output {'under' if p[-1] == '/' else 'at'} {p!r}." for p in task.write]
    notebook = model.prompts.render("notebook", **inventory(task)) if task.context.shared else ""
    return f"{notebook}\n\n{model.prompts.render(template, **values)}".lstrip()


def _profiles(task: Task, sharing: SharingPolicy) -> dict[str, str]:
    """Among many inputs, those that matter most get room for their columns, and the rest only their kind."""
    mentioned = words(f"{task.text}\n{task.suite.tests}")
    described, room = {}, _ALL_INPUTS
    for done, (name, value) in enumerate(by_relevance(task.inputs, task).items()):
        left = len(task.inputs) - done
        limit = min(
            max(room // left, _USEFUL),
            _ONE_INPUT,
            max(room - _KIND_ALONE * (left - 1), room - _ALL_INPUTS // 2),
        )
        has_room = limit >= _USEFUL // 4
        described[name] = sharing.describe(value, mentioned, limit, True) if has_room else outline(value).kind
        room -= len(described[name])
    return {name: described[name] for name in task.inputs}


def _facts(task: Task, inputs: dict[str, str], files: list[str]) -> dict[str, Any]:
    return {
        "task": task.text,
        "tests": task.suite.tests.strip(),
        "inputs": inputs,
        "files": files,
        "outputs": task.outputs,
        "in_place": task.in_place,
        "env": task.env,
        "hosts": task.hosts,
    }
