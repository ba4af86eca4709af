"""The request for code or for tests."""

from agentnb.agent.calls import Model
from agentnb.cell.task import Task
from agentnb.context import facts
from agentnb.context.inventory import inventory


def code_request(template: str, task: Task, model: Model, room: int | None, **more: object) -> str:
    """Describe the notebook and then the task, in about `room` characters."""
    values = facts.for_code(task, model.settings, room) | {"sample": model.settings.sample, **more}
    notebook = (
        model.prompts.render("notebook", **inventory(task, room and room // 2)) if task.context.shared else ""
    )
    return f"{notebook}\n\n{model.prompts.render(template, **values)}".lstrip()
