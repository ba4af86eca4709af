"""`%agent apply`: bind the changes that a run would make to the user's own variables."""

from agentnb.errors import AgentError
from agentnb.notebook.session import Session, settings_of
from agentnb.steps.changes import Change, Content
from agentnb.text.phrases import joined, quoted


def apply(session: Session, step: str) -> None:
    """`step` is the id of any step but the last one to run."""
    found = (known for known in session.cells if known.run and known.run.step.id == step)
    if not (memory := next(found, None) if step else session.latest()[0]):
        raise AgentError(
            f"No step {step} has run in this kernel. Run its cell first, or use `%agent apply` alone."
        )
    if memory.run and memory.run.status == "answered":
        raise AgentError("That cell was answered in words, so it has no code, and nothing to apply.")
    if not memory.edits:
        raise AgentError("That run changed none of your variables, so there is nothing to apply.")
    namespace, held = session.shell.user_ns, session.changes.in_force(memory.edits)
    waiting = {
        n: edit for n, edit in memory.edits.items() if not (edit.is_applied and Change(memory, n) in held)
    }
    for name, edit in waiting.items():
        if edit.is_applied or Content.of(namespace.get(name)) != edit.seen:
            raise AgentError(f"`{name}` has changed since that run, which would be lost. Run its cell again.")
        if session.is_made_by(memory, name, edit.changes):
            raise AgentError(
                f"That change has been made to `{name}` before. Rerun from the cell that loads it."
            )
    for name, edit in waiting.items():
        room = settings_of(memory).max_input
        session.changes.record(Change(memory, name), edit.before, edit.after, edit.changes, room)
        namespace[name], edit.is_applied = edit.after, True
    print(f"Changed {joined(quoted(waiting))}." if waiting else "It was applied before.")
