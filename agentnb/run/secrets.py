"""Which values of granted variables are masked in one run.

Masking `sales` where the cell has a table of that name would hide nothing, and break the task and the code.
"""

import os
import re
from collections.abc import Iterable

from agentnb.agent.prompts import BUILT_IN
from agentnb.cell.task import Task
from agentnb.context.filter import Filter
from agentnb.errors import AgentError
from agentnb.model.keys import known_keys
from agentnb.settings import Settings
from agentnb.text.masking import SHORTEST_SECRET, Secrets
from agentnb.values.table import column_labels

_CREDENTIAL = re.compile(
    r"(?i)key|token|secret|pass|pw|cred|auth|private|salt|cookie|session|(\b|_)pin(\b|_)"
)
_WORD = re.compile(r"[A-Z]?[a-z]{0,16}|[A-Z]{1,16}|v?\d{1,8}")


class _WithKeys(Secrets):
    """Masks the API keys too, and one that `api_key_command` prints in mid-run from then on."""

    def __init__(self, always: Iterable[str], maybe: Iterable[str], settings: Settings) -> None:
        super().__init__([*always, *known_keys(settings)], maybe)
        self._settings = settings

    def mask(self, text: str) -> str:
        if self._settings.api_key_command and (new := known_keys(self._settings) - self.always):
            self.always, self.values = self.always | new, self.values | new
        return super().mask(text)


def filter_of(task: Task | None, settings: Settings, secrets: Secrets) -> Filter:
    return Filter(secrets, task, "\n".join([*_templates(), settings.guidelines]))


def secrets_of(task: Task | None, settings: Settings, passwords: Iterable[str] = ()) -> Secrets:
    """`passwords` are those of live databases. They go nowhere, so an ordinary word stays ordinary."""
    granted = {name: os.environ[name] for name in (task.env if task else ())}
    granted = {name: value for name, value in granted.items() if len(value) >= SHORTEST_SECRET}
    always = [v for name, v in granted.items() if _CREDENTIAL.search(name) or not _is_plain(v)]
    always += (password for password in passwords if not _is_plain(password))
    secrets = _WithKeys(always, granted.values(), settings)
    if task and granted:
        names = [*task.inputs, *task.outputs, *task.maybe_outputs]
        for variable, value in granted.items():
            if (value in always or value in known_keys(settings)) and any(value in name for name in names):
                raise AgentError(
                    f"The value of {variable} is masked as a secret, but is also in the name of an input or "
                    "output. Rename that. If it is no secret, pass it in a Python variable, not by `--env`."
                )
        secrets.read("\n".join([*names, *_known_text(task), settings.guidelines]))
    return secrets


def _is_plain(value: str) -> bool:
    """Say whether it is a few words or short numbers, as in `sales`, `eu-west-1` and `2024-01-31`."""
    parts = re.split(r"[ _./-]", value)
    return len(parts) <= 3 and all(map(_WORD.fullmatch, parts))


def _known_text(task: Task) -> Iterable[str]:
    """Yield what the model may be told whatever the variables hold. That is no value of any input."""
    context = task.context
    variables = {**(context.variables if context.shared else {}), **task.inputs}
    yield from (task.text, task.suite.tests, *task.files, *task.hosts, *variables)
    yield from column_labels(variables.values())
    yield from _templates()


def _templates() -> Iterable[str]:
    return (template.read_text("utf-8") for template in BUILT_IN.glob("*.md"))
