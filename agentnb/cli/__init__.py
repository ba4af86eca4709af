"""The `agentnb` command. Each subcommand imports its heavy parts when it runs, so `--help` is instant."""

import io
import sys
from typing import Any

import click

from agentnb.cli.doctor import doctor
from agentnb.cli.export.command import export
from agentnb.cli.fix.command import fix
from agentnb.cli.kubernetes import kubernetes
from agentnb.cli.plan.command import plan
from agentnb.cli.prompts import prompts
from agentnb.cli.verify.command import verify
from agentnb.errors import AgentError


class _CouldNotRun(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
            sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe has no ✓ or ✗
        from agentnb.settings import working_folder

        try:
            working_folder()
            return super().invoke(ctx)
        except AgentError as error:
            raise _CouldNotRun(str(error)) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jupyter-agentnb", message="agentnb %(version)s")
def main() -> None:
    """Plan, rerun, export and repair work that is held to its checks.

    Settings come from AGENTNB_* variables, such as AGENTNB_MODEL. A command that cannot run exits with 2.
    """


main.add_command(doctor)
main.add_command(prompts)
main.add_command(plan)
main.add_command(export)
main.add_command(verify)
main.add_command(fix)
main.add_command(kubernetes)
