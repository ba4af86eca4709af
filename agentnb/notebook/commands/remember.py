"""`%agent remember`: add a line to the user's definitions."""

from agentnb.cell.task import Context, Task
from agentnb.errors import AgentError
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session
from agentnb.run.secrets import filter_of, secrets_of
from agentnb.settings import Settings
from agentnb.steps.definitions import add_definition
from agentnb.steps.static import cell_digest
from agentnb.steps.store import is_verifying


def remember(session: Session, text: str, place: Place) -> None:
    if not any(map(str.isalnum, text)):
        raise AgentError("Say what to remember, as in `%agent remember Revenue leaves out refunds`.")
    settings, text = Settings.load(), " ".join(text.splitlines())
    if settings.offline or is_verifying():
        return print("Skipped: offline and in `agentnb verify`, the definitions are left as they are.")
    notebook = Task("", context=Context(variables=session.namespace.variables()[0]))
    if filter_of(notebook, settings, secrets_of(None, settings)).mask(text) != text:
        raise AgentError(
            "That holds a secret, and definitions are committed and sent to the model. Nothing was added. "
            "Keep the secret in a variable, and name that."
        )
    return print(add_definition(settings.store, text, cell_digest(place.id) if place.attended else None))
