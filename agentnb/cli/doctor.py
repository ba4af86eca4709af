"""`agentnb doctor`."""

import sys

import click


@click.command()
def doctor() -> None:
    """Try the model's endpoint and the sandbox, and show the limits.

    It asks the endpoint for its list of models, or, if it gives none, for a one-word reply. It runs one line
    of code in the sandbox, and says of each back end whether it starts here, or how to mend it. Exits with 0
    if the endpoint and the chosen sandbox work, else with 2.
    """
    from agentnb.doctor import examine
    from agentnb.settings import Settings

    settings = Settings.load()
    click.echo("Trying the endpoint and the sandbox...", err=True)
    diagnoses = examine(settings)
    report = "\n".join(map(str, diagnoses))
    click.echo(report if "✗".encode(sys.stdout.encoding, "ignore") else report.replace("✗", "X"))
    raise SystemExit(0 if all(diagnosis.ok for diagnosis in diagnoses) else 2)
