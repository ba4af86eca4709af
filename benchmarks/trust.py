"""Measure what a user is shown on a right and on a subtly wrong answer to a task. It needs no model.

Each answer is given by a scripted model and really run. A user has only one of the two, so a wrong answer
is judged by its own run alone: whether that raises a doubt, and whether its checks reject the right answer.
"""

import os
import sys
import tempfile
import tomllib
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))  # for the tests' scripted model

import agentnb
from agentnb.review.score import PINNED
from tests.scripted import ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
SETS = ("tasks", "pairs", "more-pairs", "harder-pairs", "mixed-pairs", "unseen-pairs")
NAMES = {"coercion": "lost-values", "dates": "misread-dates", "join": "multiplied-rows"}


@dataclass(frozen=True)
class Offer:
    """Some of the checks that a wrong answer's run suggests."""

    checks: list[str]
    rejects_right: bool


@dataclass(frozen=True)
class Wrong:
    corruption: str
    doubts: list[str]
    shown: Offer  # under the score
    structure: Offer  # those, and the rest that are folded below them
    pins: Offer  # of today's values


@dataclass(frozen=True)
class Outcome:
    id: str
    false_doubts: list[str]
    wrong: Wrong | None


def doubts_of(run):
    return [warning.kind for warning in run.warnings if not warning.folded]


def measure(case, model):
    namespace = {}
    exec(case["setup"], namespace)
    inputs = {name: namespace[name] for name in case["inputs"]}

    def solve(answer, more=(), audit=True):
        model.says(case[answer])
        tests = "\n".join([case["tests"], *more])
        options = {"outputs": case["outputs"], "max_iters": 1, "replay": False, "review": "never"}
        return agentnb.solve(case["task"], tests, inputs, audit=audit, **options)

    def passing(answer, more=(), audit=True):
        if (run := solve(answer, more, audit)).status != "passed":
            raise SystemExit(f"{case['id']}: `{answer}` fails: {run.attempts[0].failures}")
        return run

    def offer(checks):
        return Offer(checks, bool(checks) and solve("solution", checks, audit=False).status != "passed")

    false_doubts = doubts_of(passing("solution"))
    if "wrong" not in case:
        return Outcome(case["id"], false_doubts, None)
    run = passing("wrong")
    shown = [suggestion.check for suggestion in run.strength.suggestions] if run.strength else []
    every = list(dict.fromkeys([*shown, *(check for w in run.warnings if w.folded for check in w.checks)]))
    passing("wrong", every, audit=False)  # or a check that always fails would count as rejecting
    pins = [check for check in every if check.endswith(PINNED)]
    offers = map(offer, (shown, [check for check in every if check not in pins], pins))
    return Outcome(case["id"], false_doubts, Wrong(case.get("corruption", ""), doubts_of(run), *offers))


def figures(outcomes):
    """Yield each measure with its target, and whether it is so of each answer that it applies to."""
    wrong = [outcome.wrong for outcome in outcomes if outcome.wrong]
    yield "Right answers that raise a doubt", "at most 1 in 20", [bool(o.false_doubts) for o in outcomes]
    yield "Wrong answers that raise no doubt", "at most 1 in 10", [not w.doubts for w in wrong]
    yield (
        "Coercions, swapped dates and repeating joins that are named",
        "9 in 10",
        [NAMES[w.corruption] in w.doubts for w in wrong if w.corruption],
    )
    yield "Wrong answers with a check under the score", "", [bool(w.shown.checks) for w in wrong]
    yield (
        "Wrong answers where such a check rejects the right one",
        "",
        [w.shown.rejects_right for w in wrong],
    )
    yield "The same, with the folded checks of structure", "", [w.structure.rejects_right for w in wrong]
    yield "The same, for the folded pins of today's values", "", [w.pins.rejects_right for w in wrong]


def table(sets):
    yield f"| measure | {' | '.join(f'`{name}`' for name in sets)} | target |"
    yield "|---" * (len(sets) + 2) + "|"
    for row in zip(*map(figures, sets.values()), strict=True):
        (name, target, _), cells = row[0], (f"{sum(found)} of {len(found)}" for _, _, found in row)
        yield f"| {name} | {' | '.join(cells)} | {target} |"


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(SETS), help="Use just this file of tests/cases.")
@click.option("--verbose", is_flag=True, help="Print what came of each pair.")
def main(only, verbose):
    sets = {name: [] for name in only or SETS}
    with closing(ScriptedModel()) as model, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="", AGENTNB_MODEL="scripted")
        for name, outcomes in sets.items():
            for case in tomllib.loads((ROOT / f"tests/cases/{name}.toml").read_text("utf-8"))["task"]:
                outcomes.append(measure(case, model))
                if verbose:
                    print(outcomes[-1], flush=True)
    print(*table(sets), sep="\n")


if __name__ == "__main__":
    main()
