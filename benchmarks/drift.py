"""Measure how often real data warns of drift, and how often an injected drift is named. It needs no model.

Each pair of tables is really run: a scripted model's code passes on the first, in a new store, and is then
replayed on the second.
"""

import logging
import os
import sys
import tempfile
import tomllib
from contextlib import chdir, closing
from itertools import pairwise
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))  # for the tests' scripted model

import agentnb
from tests.scripted import ScriptedModel

CASES = Path(__file__).resolve().parent.parent / "tests/cases"
ROWS = {
    "Successive real months or years that warn `drift`": "at most 1 in 20",
    "Injected drifts that are named": "9 in 10",
}


def drift_between(case, before, after, model):
    """Give what the second run's `drift` warnings say. A run that fails says nothing."""
    with tempfile.TemporaryDirectory() as store:
        model.says(case["code"])
        options = {"store": store, "max_iters": 1, "repair": False, "audit": False, "review": "never"}
        first, second = [
            agentnb.solve(
                "Summarise `table` as `out`.", "assert out is not None", {"table": table}, **options
            )
            for table in (before, after)
        ]
    if first.status != "passed":
        raise SystemExit(f"{case['id']}: its code fails: {first.attempts[0].failures}")
    if second.status != "passed":
        print(f"{case['id']}: its code fails on the second table", file=sys.stderr)
    return "\n".join(warning.message for warning in second.warnings if warning.kind == "drift")


def measure(cases, model, verbose):
    false_alarms, named = [], []
    for case in cases.get("series", []):
        exec(case["setup"], made := {})
        for at, pair in enumerate(pairwise(made["periods"]), 1):
            false_alarms.append(bool(said := drift_between(case, *pair, model)))
            if verbose and said:
                print(f"{case['id']}, period {at}: {said}", flush=True)
    for case in cases.get("drift", []):
        exec(case["setup"], made := {})
        said = drift_between(case, made["before"], made["after"], model)
        named.append((f"`{case['column']}`" if case["column"] else "the rows") in said)
        if verbose:
            print(f"{case['id']} ({case['kind']}): {'' if named[-1] else 'MISSED '}{said}", flush=True)
    return false_alarms, named


@click.command(help=__doc__)
@click.option("--only", multiple=True, metavar="NAME", help="Use just this file of tests/cases.")
@click.option("--verbose", is_flag=True, help="Print each false alarm, and what came of each drift.")
def main(only, verbose):
    paths = [CASES / f"{name}.toml" for name in only] or sorted(CASES.glob("*drifts.toml"))
    logging.getLogger("agentnb").setLevel(logging.ERROR)
    with closing(ScriptedModel()) as model, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="", AGENTNB_MODEL="scripted")
        results = [measure(tomllib.loads(path.read_text("utf-8")), model, verbose) for path in paths]
    print(f"| measure | {' | '.join(f'`{path.stem}`' for path in paths)} | target |")
    print("|---" * (len(paths) + 2) + "|")
    for (name, target), row in zip(ROWS.items(), zip(*results, strict=True), strict=True):
        print(f"| {name} | {' | '.join(f'{sum(found)} of {len(found)}' for found in row)} | {target} |")


if __name__ == "__main__":
    main()
