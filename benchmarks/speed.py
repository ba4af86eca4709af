"""Time the sandbox against its targets, as ratios within one run. The model is scripted.

Use idle cores. The first run also builds an image and installs the peers, in .cache/.
"""

import os
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))  # for the tests' scripted model and kernels

import speed_attempts
import speed_broker
import speed_calls
import speed_catalog
import speed_cells
import speed_expect
import speed_pipeline
import speed_tables

from agentnb import AgentError
from agentnb.sandbox import session
from agentnb.settings import Settings
from tests.scripted import ScriptedModel

GROUPS = {
    "attempt": speed_attempts.beside_peers,
    "soak": speed_attempts.soak,
    "audit": speed_attempts.audits,
    "stand-in": speed_attempts.stand_ins,
    "overhead": speed_calls.overhead,
    "calls": speed_calls.calls,
    "load": speed_cells.loading,
    "first-cell": speed_cells.first_cell,
    "replay": speed_cells.replay,
    "context": speed_cells.full_notebook,
    "table": speed_tables.transfer,
    "objects": speed_tables.object_cells,
    "scale": speed_tables.scale,
    "broker": speed_broker.statements,
    "cache": speed_pipeline.cached,
    "watching": speed_pipeline.watching,
    "expect": speed_expect.checks,
    "catalog": speed_catalog.describing,
}


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(GROUPS), help="Run just this group. Repeatable.")
def main(only):
    with closing(ScriptedModel()) as model, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="", AGENTNB_MODEL="scripted")
        backend = session.current().backend(Settings.load()).name
        print(f"{backend}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; times are medians\n")
        print("| measure | measured | result | target | met |\n|---|---|---|---|---|")
        for name in only or GROUPS:
            for row in GROUPS[name](model):
                print(row, flush=True)


if __name__ == "__main__":
    try:
        main()
    except AgentError as error:
        raise SystemExit(str(error)) from None
