"""`agentnb verify`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentnb.errors import AgentError

if TYPE_CHECKING:
    from agentnb.cli.verify.execute import Options
    from agentnb.cli.verify.verdicts import Verdict

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("notebooks", nargs=-1, required=True, type=_FILE, metavar="NOTEBOOK...")
@click.option("--junit", "--junit-xml", type=_FILE, help="Write a JUnit XML report to this file.")
@click.option("--repair", is_flag=True, help="Let the model mend what fails, and write NAME.repaired.ipynb.")
@click.option(
    "--accept", is_flag=True, help="Make today's tables the baseline of steps that drift or have none."
)
@click.option("-o", "--output", type=_FILE, help="With --repair and one notebook: the new notebook's name.")
@click.option("--force", is_flag=True, help="With --repair: replace an earlier repaired notebook.")
@click.option("--kernel", metavar="NAME", help="Use this kernel instead of the notebook's own.")
@click.option("--timeout", type=click.IntRange(1), metavar="SECONDS", help="Give up on a cell after this.")
def verify(
    notebooks: tuple[Path, ...],
    junit: Path | None,
    repair: bool,
    accept: bool,
    output: Path | None,
    force: bool,
    kernel: str | None,
    timeout: int | None,
) -> None:
    """Run notebooks with the model off, and report on every %%agent and %%check cell.

    Each notebook runs from the top in a new kernel, in its own folder. An agent cell replays its last
    passing code, from .agentnb/ or else from its saved output, against today's data and tests. No key is
    needed, and neither the notebook nor its stored code is changed. Cells with --write write their files.
    A cell with --plan replays its stored plan, and each step gets a verdict.

    With --repair the model is on: mended code is stored, and the executed notebook goes to a new file.

    \b
    Exit codes:
      0  every such cell passed
      1  a check failed, the data has drifted, a cell has no passing code, or a plan is not finished
      2  something could not run
    """
    from agentnb.cli import notebook_file
    from agentnb.cli.verify import verdicts
    from agentnb.cli.verify.execute import Options

    if output and not (repair and len(notebooks) == 1):
        raise click.UsageError("--output names the result of --repair for a single notebook.")
    if junit and junit.suffix == ".ipynb":
        raise click.UsageError(f"--junit takes the name of the report to write, not the notebook {junit}.")
    found: dict[str, list[Verdict]] = {}
    for path in dict.fromkeys(notebooks):
        click.echo(path)
        target = (output or path.parent / f"{path.stem}.repaired.ipynb") if repair else None
        for verdict in _verify(path, Options(repair, kernel, timeout, accept), target, force):
            _progress("")
            click.echo(f"  {verdict}")
            found.setdefault(str(path), []).append(verdict)
    counts = Counter(verdict.state for each in found.values() for verdict in each)
    click.echo(", ".join(f"{n} {'could not run' if s == 'error' else s}" for s, n in counts.items()))
    if junit:
        notebook_file.write(junit, verdicts.junit(found))
    raise SystemExit(max(verdicts.EXIT_CODES[state] for state in counts))


def _verify(path: Path, options: "Options", target: Path | None, force: bool) -> Iterator["Verdict"]:
    """One notebook's trouble does not keep the others from running."""
    from agentnb.cli import notebook_file
    from agentnb.cli.verify.execute import Rerun
    from agentnb.cli.verify.verdicts import Verdict

    try:
        notebook = notebook_file.read(path)
        if target:
            notebook_file.refuse_overwrite(target, path, force)
        count = len(notebook.node.cells)
        _progress("  starting a kernel")
        yield from Rerun(notebook, options, _tell).verdicts(
            lambda position: _progress(f"  running cell {position + 1} of {count}")
        )
        _progress("")
        if target:
            notebook_file.write(target, notebook_file.text_of(notebook.node))
            click.echo(f"  Wrote {target}")
    except AgentError as error:
        yield Verdict("notebook", "error", str(error))


def _tell(message: str) -> None:
    from agentnb.render.text import inert

    _progress("")
    click.echo(f"  {inert(message)}", err=True)


def _progress(text: str) -> None:
    """One line that is written over, and only on a terminal."""
    if sys.stderr.isatty():
        click.echo(f"\r{text:<40}\r", nl=False, err=True)
