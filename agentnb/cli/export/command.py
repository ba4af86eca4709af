"""`agentnb export`."""

from pathlib import Path

import click

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("path", type=_FILE, metavar="NOTEBOOK")
@click.option("--module", is_flag=True, help="Write NAME.py and test_NAME.py instead of a notebook.")
@click.option("-o", "--output", type=_FILE, help="The notebook or module to write.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def export(path: Path, module: bool, output: Path | None, force: bool) -> None:
    """Turn a notebook into plain Python that needs no model.

    Writes NAME.exported.ipynb, in which each agent cell is replaced by its last passing code and its
    checks, and each %%check cell by its own. With --module, writes one function for each step, and a pytest
    file that runs the notebook's other cells for their data and checks every step.

    A cell with --plan is exported as its steps.

    The code comes from .agentnb/ or the notebook's saved outputs. Nothing is run. What is exported runs
    outside the sandbox, so read it first.

    \b
      agentnb export sales.ipynb
      agentnb export sales.ipynb --module && pytest test_sales.py
    """
    from agentnb.cli import notebook_file
    from agentnb.cli.export.contents import contents_of
    from agentnb.cli.export.module import module_files, module_path
    from agentnb.cli.export.notebook import plain_notebook
    from agentnb.render.text import inert

    def warn(message: str) -> None:
        click.echo(f"Warning: {inert(message)}", err=True)

    suffix = ".py" if module else ".ipynb"
    if output and output.suffix != suffix:
        raise click.UsageError(f"--output must end in {suffix}{'' if module else ', or add --module'}.")
    contents = contents_of(notebook_file.read(path), warn)
    if module:
        files = module_files(contents, output or module_path(path), warn)
    else:
        text = notebook_file.text_of(plain_notebook(contents, warn))
        files = {output or path.with_suffix(".exported.ipynb"): text}
    for target in files:
        notebook_file.refuse_overwrite(target, path, force)
    for target, text in files.items():
        notebook_file.write(target, text)
        click.echo(f"Wrote {target}")
