"""`agentnb fix` reads its options here, and prints the result."""

from functools import partial
from typing import Any

import click

from agentnb.cli.setting_flags import setting_flags, take_settings
from agentnb.settings import Settings

# These are about notebooks: stored code, tables and their audit, and a sandbox that waits for the next cell.
_INAPPLICABLE = {
    "audit",
    "cache",
    "idle",
    "max_steps",
    "offline",
    "packages",
    "repair",
    "replay",
    "sample",
    "strict",
    "suggest",
    "write_up",
}
_REWORDED = {
    "timeout": f"Time for one run of the check. Default: {Settings.timeout:g} s.",
    "share": "Must be `sample`: the model reads files and the check's output.",
    "max_input": "The largest repository, if you want less than the built-in limit.",
    "store": "The folder whose prompts/ holds your templates. Default: .agentnb.",
}


@click.command()
@click.option("--check", required=True, metavar="COMMAND", help="The shell command that must exit with 0.")
@click.option("--task", default="", metavar="TEXT", help="What is wanted, in words.")
@click.option("--edit", multiple=True, metavar="GLOB", help="Only these files may change. Repeatable.")
@click.option("--protect", multiple=True, metavar="GLOB", help="These files may not change. Repeatable.")
@click.option("--tool", multiple=True, metavar="NAME_OR_PATH", help="Put this program on the sandbox's PATH.")
@click.option("--branch", metavar="NAME", help="Commit to this new branch; print a pull request description.")
@setting_flags(_INAPPLICABLE, _REWORDED)
def fix(**options: Any) -> None:
    """Have the model edit a copy of this repository until a check passes, and print the patch.

    The check runs in the sandbox, with no network. Your checkout is never changed. Tests, their
    configuration and the files that the check names cannot be edited, unless --edit names them.

    Exits with 0 if the check is fixed or already passes, 1 if it is not fixed, and 2 if it could not run.

    \b
      agentnb fix --check "python -m pytest" > fix.patch
      agentnb fix --check "tofu validate" --tool tofu --edit "*.tf"
    """
    from agentnb.cli.fix.repair import FixOptions, repair
    from agentnb.render.text import Printer, inert

    say = partial(click.echo, err=True)
    printer = Printer(say)
    settings = Settings.load(take_settings(options) | {"packages": ()})
    result = repair(FixOptions(**options), settings, printer)
    run = result.run
    if run.status == "passed" and not result.patch:
        say(inert("\n".join(["✓ The check already passes, so the model was not called.", *run.notes])))
        return
    printer.finish(run)
    click.echo(result.description.encode() if options["branch"] else result.patch, nl=False)
    raise SystemExit({"passed": 0, "interrupted": 130}.get(run.status, 1))
