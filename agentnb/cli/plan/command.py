"""`agentnb plan` reads its options here, and writes the notebook."""

import os
from pathlib import Path
from typing import Any

import click

from agentnb.cli.setting_flags import setting_flags, take_settings
from agentnb.errors import AgentError

# These are about a kernel's variables, or a sandbox that waits for the next cell. A write-up is always made.
_INAPPLICABLE = {"idle", "max_rows", "read_only_role", "sample", "write_up"}
_REWORDED = {
    "replay": "Go on from the stored plan and code. Default: on.",
    "store": "The folder of passing code and of your templates. Default: .agentnb beside the notebook.",
}


@click.command()
@click.argument("goal")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="NOTEBOOK",
    help="The notebook to write.",
)
@click.option("--force", is_flag=True, help="Replace the notebook if it exists.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="Grant a file, folder or glob.")
@click.option(
    "--write", multiple=True, metavar="PATH", help="Keep the files that steps write at or under it."
)
@click.option("--env", multiple=True, metavar="NAME", help="Grant an environment variable. It is masked.")
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="HOST:PORT", help="Grant HTTP and HTTPS to one place."
)
@setting_flags(_INAPPLICABLE, _REWORDED)
def plan(goal: str, output: Path, force: bool, **options: Any) -> None:
    """Have the model take a goal to a notebook of checked steps, under a write-up.

    Every step runs in the sandbox, and is stored beside the notebook once it passes. So the notebook
    replays with no model, and after a stop the same command goes on from there. Grants can be repeated.

    Exits with 0 once the notebook is written, 1 if a step failed, a budget ran out or the model has a
    question, 2 if it could not run, and 130 if it was interrupted.

    \b
      agentnb plan "Which beaches are getting worse, and why?" --file data/ -o beaches.ipynb
      agentnb verify beaches.ipynb
    """
    from agentnb.cli import notebook_file
    from agentnb.cli.plan.advice import how_to_go_on
    from agentnb.cli.plan.flag_line import Grants
    from agentnb.cli.plan.notebook import notebook_of
    from agentnb.cli.plan.pursue import pursue
    from agentnb.record import Run
    from agentnb.render.text import Printer, inert

    printer, seen = Printer(click.echo), list[Run]()

    def watch(run: Run) -> None:
        seen[:] = [run]
        printer(run)

    if output.suffix != ".ipynb":
        raise click.UsageError(
            f"--output names a notebook, so it must end in .ipynb, which {output} does not."
        )
    if os.path.isdir(output):
        raise click.UsageError(f"--output names a notebook, and {output} is a folder. Choose another name.")
    notebook_file.refuse_overwrite(output, None, force)
    given = take_settings(options)
    try:
        run = pursue(goal, Grants(**options), given, output, watch)
        printer.finish(run)
        if run.status != "passed":
            click.echo(how_to_go_on(run, given), err=True)
            raise SystemExit(130 if run.status == "interrupted" else 1)
        notebook_file.refuse_overwrite(output, None, force)  # it may have come to exist meanwhile
        notebook_file.write(output, notebook_file.text_of(notebook_of(run)))
    except AgentError as error:
        advice = [how_to_go_on(last, given) for last in seen if last.plan and last.plan.steps]
        raise AgentError(inert("\n".join([str(error), *advice]))) from None
    click.echo(f"Wrote {output}")
