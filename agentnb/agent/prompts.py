"""The prompt templates. A file of the same name in the project's prompts folder takes a template's place."""

import functools
import os
import traceback
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentnb.errors import AgentError
from agentnb.steps.definitions import read_definitions

BUILT_IN = Path(__file__).parent / "templates"


def project_folder(store: str) -> Path:
    return Path(store, "prompts")


class Prompts:
    def __init__(self, store: str, guidelines: str) -> None:
        self._store, self._folder, self._guidelines = store, project_folder(store), guidelines

    def unused(self) -> list[str]:
        """List the project's files that take no template's place."""
        strays = (path for path in self._folder.glob("*.md") if not (BUILT_IN / path.name).exists())
        return sorted(map(os.path.relpath, strays))

    def render(self, template: str, /, **values: Any) -> str:
        """The user's definitions follow each system prompt, so that a copy of that need not know of them."""
        text = self._render(template, values)
        if template.endswith("system") and (definitions := read_definitions(self._store)):
            return f"{text}\n\n{self._render('definitions', {'definitions': definitions})}"
        return text

    def _render(self, template: str, values: dict[str, Any]) -> str:
        own = self._folder / f"{template}.md"
        # A store arrives with its repository, and a link in it could name any file of the user's.
        if os.path.lexists(own) and (link := next(filter(Path.is_symlink, (self._folder, own)), None)):
            raise AgentError(
                f"{link} is a link, and no template is read through one. Put a copy there, or delete it."
            )
        path = own if own.is_file() else BUILT_IN / own.name
        try:
            compiled = _compile(path.read_text("utf-8-sig"))
            return compiled.render(guidelines=self._guidelines, **values).lstrip("\n").rstrip()
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == "<template>"]
            line = getattr(error, "lineno", None) or (frames[-1].lineno if frames else 1)
            if isinstance(error, UnicodeDecodeError):
                line = error.object[: error.start].count(b"\n") + 1
            raise AgentError(
                f"The template {path}, line {line}, is broken: {getattr(error, 'message', error)}\n"
                f"It can use: {', '.join(['guidelines', *values])}. "
                "Mend it, or delete it to use the built-in one."
            ) from None


@functools.lru_cache(64)
def _compile(source: str) -> jinja2.Template:
    # Sandboxed, since a project's templates arrive with its repository and are rendered in the kernel.
    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(source)
