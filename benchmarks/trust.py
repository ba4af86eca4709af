"""Measure what a user is shown on a right and on a subtly wrong answer to a task.

Each answer is given by a scripted model and really run. A user has only one of the two, so a wrong answer
is judged by its own run alone: whether that raises a doubt, and whether its checks reject the right answer.
Only `--suggest` needs a model: the configured one is asked for checks, and for nothing else.
A doubt is any warning outside the tests' score.
"""

import os
import sys
import tempfile
from contextlib import chdir, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))  # for the tests' scripted model

import agentnb
from agentnb.review.score import PINNED
from benchmarks.first_reply import first_reply
from benchmarks.rewording import changed_doubts
from benchmarks.trials import Results, cases, model_name, set_up, side_by_side
from tests.scripted import ScriptedModel

SETS = ("tasks", "pairs", "more-pairs", "harder-pairs", "later-pairs", "wider-pairs", "unseen-pairs")
ANSWERS = {"wrong": "wrong", "right": "solution"}  # with their keys in a case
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
    changed: list[list]  # for each answer, the doubts that depend on its wording
    wrong: Wrong | None


def doubts_of(run):
    return [warning.kind for warning in run.warnings if not warning.folded]


def measure(case, model):
    namespace = {}
    exec(case["setup"], namespace)
    inputs = {name: namespace[name] for name in case["inputs"]}

    def solve(code, more=(), audit=True):
        model.says(code)
        tests = "\n".join([case["tests"], *more])
        options = {"outputs": case["outputs"], "max_iters": 1, "replay": False, "review": "never"}
        with tempfile.TemporaryDirectory() as store:  # or one answer would meet the other's baseline
            return agentnb.solve(case["task"], tests, inputs, audit=audit, store=store, **options)

    def passing(answer, more=(), audit=True):
        if (run := solve(case[answer], more, audit)).status != "passed":
            raise SystemExit(f"{case['id']}: `{answer}` fails: {run.attempts[0].failures}")
        return run

    def offer(checks):
        return Offer(checks, bool(checks) and solve(case["solution"], checks, audit=False).status != "passed")

    runs = {answer: passing(key) for answer, key in ANSWERS.items() if key in case}
    outcome = partial(
        Outcome, case["id"], doubts_of(runs["right"]), [changed_doubts(run, solve) for run in runs.values()]
    )
    if not (run := runs.get("wrong")):
        return outcome(None)
    shown = [suggestion.check for suggestion in run.strength.suggestions] if run.strength else []
    every = list(dict.fromkeys([*shown, *(check for w in run.warnings if w.folded for check in w.checks)]))
    passing("wrong", every, audit=False)  # or a check that always fails would count as rejecting
    pins = [check for check in every if check.endswith(PINNED)]
    offers = map(offer, (shown, [check for check in every if check not in pins], pins))
    return outcome(Wrong(case.get("corruption", ""), doubts_of(run), *offers))


def with_suggestions(trial, answer, model):
    with first_reply(trial.case[ANSWERS[answer]]) as url:
        run = trial.run(base_url=url, model=model, suggest=True, review="never", max_iters=1)
    if run.status != "passed":
        raise agentnb.AgentError(f"The {answer} answer does not pass: {run.reason}")
    return {"doubts": doubts_of(run), "offered": len(run.suggested or ()), "calls": len(run.sent) - 1}, [run]


def suggested(name, jobs, folder):
    """Score a set's wrong answers and its right ones, after the model has suggested checks."""
    model, scores = model_name(), {}
    results = Results(folder, model, "suggest")
    with set_up(cases(name), "") as trials:
        for answer, key in ANSWERS.items():
            part, answered = f"{name}-{answer}", [trial for trial in trials if key in trial.case]
            results.fill(part, answered, partial(with_suggestions, answer=answer, model=model), jobs)
            scores[answer] = [results.get(part, trial) for trial in answered]
    click.echo(f"{model}, {name}: transcripts are in {results.folder}", err=True)
    return scores


def figures(outcomes, scores=None):
    """Yield each measure with its target, and whether it is so of each answer that it applies to."""
    wrong = [outcome.wrong for outcome in outcomes if outcome.wrong]
    yield "Right answers that raise a doubt", "at most 1 in 20", [bool(o.false_doubts) for o in outcomes]
    yield "Wrong answers that raise no doubt", "at most 1 in 3", [not w.doubts for w in wrong]
    if scores:
        yield "The same after Suggest checks", "at most 1 in 10", [not s["doubts"] for s in scores["wrong"]]
        contradicted = ["disagreement" in score["doubts"] for score in scores["right"]]
        yield "Right answers that a suggested check contradicts", "", contradicted
    yield (
        "Answers whose doubts change when a comment, a rename or an unrelated line is added",
        "none",
        [bool(changed) for outcome in outcomes for changed in outcome.changed],
    )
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


def table(sets, scores):
    yield f"| measure | {' | '.join(f'`{name}`' for name in sets)} | target |"
    yield "|---" * (len(sets) + 2) + "|"
    for row in zip(*(figures(sets[name], scores.get(name)) for name in sets), strict=True):
        (name, target, _), cells = row[0], (f"{sum(found)} of {len(found)}" for _, _, found in row)
        yield f"| {name} | {' | '.join(cells)} | {target} |"


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(SETS), help="Use just this file of tests/cases.")
@click.option("--verbose", is_flag=True, help="Print what came of each pair.")
@click.option("--suggest", is_flag=True, help="Also have the configured model suggest checks of each answer.")
@side_by_side
def main(only, verbose, suggest, jobs, folder):
    sets = {name: [] for name in only or SETS}
    scores = {name: suggested(name, jobs, folder) for name in sets if suggest}
    with closing(ScriptedModel()) as model, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="", AGENTNB_MODEL="scripted")
        for name, outcomes in sets.items():
            for case in cases(name):
                outcomes.append(measure(case, model))
                if verbose:
                    print(outcomes[-1], flush=True)
    print(*table(sets, scores), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except agentnb.AgentError as error:
        raise SystemExit(str(error)) from None
