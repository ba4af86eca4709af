"""Run tasks against the configured endpoint, and score them with an oracle that no run sees.

One shot is a single reply, with no look and no review. Resampling repeats that until the user's tests pass.
The loop has the default settings. The table has each strategy that the results hold in full.
"""

import sys
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parent.parent))

from agentnb import AgentError
from agentnb.record import Usage
from agentnb.settings import Settings
from benchmarks.first_reply import run_code
from benchmarks.trials import ONE_SHOT, Results, cases, model_name, options, set_up, share, table, total
from benchmarks.trust import doubts_of

SETS = {"hard": "hard-tasks", "easy": "tasks"}
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}
STRATEGIES = ("one-shot", "resampling", "loop")
COSTS = ("attempts", "looks", "calls", "tokens in", "cached", "tokens out")


def is_right(trial, run):
    """An easy task has no `truth`. Its oracle is stricter tests, which may need the code's real objects."""
    if "truth" in trial.namespace:
        return trial.accepts({"answer": run.value, **run.outputs})
    return run_code(trial, run.code, trial.case["oracle"]).status == "passed"


def scored(trial, runs):
    last, usage = runs[-1], sum((run.usage for run in runs), Usage())
    counts = [sum(len(getattr(run, part)) for run in runs) for part in ("attempts", "looks", "sent")]
    passed = last.status == "passed"
    return {
        "right": passed and is_right(trial, last),
        "passed": passed,
        "doubted": bool(set(doubts_of(last)) - {"unchecked"}),
        **dict(zip(COSTS, [*counts, usage.input, usage.cached, usage.output], strict=True)),
    }


def once(trial, **settings):
    run = trial.run(**settings)
    return scored(trial, [run]), [run]


def resampling(trial, results, attempts):
    """Its first sample is the one shot, so the two differ only after a failure."""
    first, runs = results.get("one-shot", trial), []
    if first["passed"] or attempts == 1:
        return first, []
    while len(runs) < attempts - 1 and not (runs and runs[-1].status == "passed"):
        runs.append(trial.run(**ONE_SHOT))
    score = scored(trial, runs)
    return score | {cost: first[cost] + score[cost] for cost in COSTS}, runs


def solving_table(trials, results):
    scores = {name: [results.get(name, trial) for trial in trials] for name in STRATEGIES}

    def row(name):
        pairs = zip(scores[name], scores["one-shot"], strict=True)
        missed = [score for score, shot in pairs if shot and not shot["right"]]
        wrong = [score for score in scores[name] if score["passed"] and not score["right"]]
        solved = share(scores[name], "right"), share(missed, "right"), len(wrong), total(wrong, "doubted")
        return name, *solved, *(f"{total(scores[name], cost):,}" for cost in COSTS)

    header = "strategy", "solved", "of those that one shot misses", "passed but wrong", "with a doubt"
    return table([*header, *COSTS], [row(name) for name in STRATEGIES if all(scores[name])])


def drafting(trial):
    run, case = trial.run("", missing_tests="draft"), trial.case

    def passes(code):
        return run_code(trial, code, run.tests).status == "passed"

    try:
        accepts = bool(run.tests) and passes(case["solution"])
        rejects = accepts and not passes(case.get("naive") or case.get("wrong") or case["failing"])
    except AgentError:  # they fail whatever the code does
        accepts = rejects = False
    return {"drafted": bool(run.tests), "accepts": accepts, "rejects": rejects}, [run]


def drafting_table(trials, results):
    scores = [results.get("drafts", trial) for trial in trials]
    header = "tasks", "usable tests", "that accept the right answer", "and reject a wrong one"
    return table(header, [[len(scores), *(total(scores, key) for key in ("drafted", "accepts", "rejects"))]])


@click.command(help=__doc__)
@click.option("--tasks", type=click.Choice(SETS), default="hard", help="`easy` suits a small model.")
@click.option("--half", type=click.Choice(HALVES), default="both", help="Tune on one, report on the other.")
@click.option("--strategy", "strategies", type=click.Choice(STRATEGIES), multiple=True, default=STRATEGIES)
@click.option("--answers", type=click.IntRange(1), default=Settings.max_iters, help="The budget of attempts.")
@click.option("--drafts", is_flag=True, help="Measure the tests that the model drafts, and not its code.")
@options
def main(tasks, half, strategies, answers, drafts, only, jobs, folder):
    results = Results(folder, model := model_name(), f"{tasks}-{answers}")
    measures = {
        "one-shot": partial(once, **ONE_SHOT),
        "resampling": partial(resampling, results=results, attempts=answers),
        "loop": partial(once, max_iters=answers),
        "drafts": drafting,
    }
    parts = {"drafts"} if drafts else {*strategies, *(["one-shot"] if "resampling" in strategies else [])}
    chosen = [case for case in cases(SETS[tasks])[HALVES[half]] if case["outputs"] or not drafts]
    with set_up(chosen, only) as trials:
        for part in filter(parts.__contains__, measures):
            results.fill(part, trials, measures[part], jobs)
    print(f"{model}, {tasks} tasks, half: {half}. Transcripts are in {results.folder}\n")
    print((drafting_table if drafts else solving_table)(trials, results))


if __name__ == "__main__":
    try:
        main()
    except AgentError as error:
        raise SystemExit(str(error)) from None
