"""`agentnb prompts` lists the prompt templates, and copies them for editing."""

import os
from pathlib import Path

import click

from agentnb.errors import AgentError
from agentnb.steps.store_file import put_in_store

PURPOSES = {
    "system": "the model's role when it writes code",
    "code": "asks for code: inputs, task and tests",
    "notebook": "describes the rest of the notebook, before a request for code or tests",
    "earlier": "gives a reworded cell's earlier code, or the question that was answered",
    "look": "reports what a look showed",
    "tests-system": "the model's role when it writes tests",
    "tests": "asks for tests, when a cell has none",
    "document-system": "the model's role when it writes a document",
    "document": "asks for a document",
    "fix-system": "the model's role, and the form of edits, in `agentnb fix`",
    "fix": "asks for edits to a repository",
    "fix-failures": "reports a check's failures, and the files that they point to",
    "failures": "reports an attempt's failures",
    "revise": "asks for a mended answer",
    "review": "shows the model its result",
    "new-tests": "gives the tests that were drafted again after a dispute",
    "tests-disputed": "asks for those tests",
    "account": "sums up an earlier conversation, at the start of a new one",
    "refine": "asks for a change to an answer that passes",
    "definitions": "follows each system prompt, with your definitions",
    "explain": "shows a cell and its output, for `%agent explain`",
    "second": "asks for a second opinion",
    "suggest-system": "the model's role when it suggests checks",
    "suggest": "asks for checks of a result, with no sight of its code",
    "suggest-again": "asks to mend the checks that could not be run",
    "plan-system": "the model's role when it plans a goal and writes it up",
    "plan": "asks for a plan: inputs, grants and the goal",
    "plan-report": "says where a plan stands, and what you have changed",
    "plan-step": "reports one step's results and doubts, or its failure",
    "again": "asks again after a reply that cannot be used",
}


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--copy", is_flag=True, help="Copy them to the project's folder. Files there are kept.")
def prompts(names: tuple[str, ...], copy: bool) -> None:
    """List the prompt templates, or copy them to edit.

    A file in .agentnb/prompts/ takes the place of the built-in template of the same name. Delete it to go
    back. Run this in the folder of your notebooks.

    \b
      agentnb prompts
      agentnb prompts --copy code failures
    """
    from agentnb.agent.prompts import BUILT_IN, Prompts, project_folder
    from agentnb.settings import Settings

    folder = Path(os.path.relpath(project_folder(store := Settings.load().store)))
    templates = {path.stem: path for path in sorted(BUILT_IN.glob("*.md"))}
    chosen = [name.removesuffix(".md") for name in names] or list(templates)
    if unknown := [name for name in chosen if name not in templates]:
        raise AgentError(f"There is no template `{unknown[0]}`. There are: {', '.join(templates)}.")
    width = max(map(len, chosen))
    for name in chosen:
        own = folder / templates[name].name
        if copy:
            click.echo(_copy(templates[name], own))
        else:
            state = "overridden" if own.is_file() else "built in"
            click.echo(f"{name:<{width}}  {state:<10}  {PURPOSES.get(name, '')}")
    for stray in Prompts(store, "").unused():
        click.echo(f"{stray} is not used: no template has that name.", err=True)


def _copy(template: Path, own: Path) -> str:
    if os.path.lexists(own):
        return f"kept    {own}"
    try:
        put_in_store(own.parents[1], own.relative_to(own.parents[1]), template.read_bytes())
    except OSError as error:
        raise AgentError(f"{own} cannot be written: {error.strerror}.") from None
    return f"copied  {own}"
