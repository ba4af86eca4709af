"""Give the configured model a wrong answer as its own first reply, and apart from that the right one.

A run ends right if its results are those that the right answer gives when it is run.
"""

import sys
from functools import partial
from pathlib import Path

import click
import pandas as pd

sys.path.insert(0, str(Path(__file__).parent.parent))

from agentnb import AgentError, expect
from agentnb.settings import Settings
from benchmarks.first_reply import first_reply, run_code
from benchmarks.trials import Results, cases, holds, model_name, options, set_up, share, table, total
from benchmarks.trust import ANSWERS, doubts_of


def check_table(got, wanted):
    """The order of rows, the width of a type, a series' name and further columns do not count."""
    if isinstance(wanted, pd.Series):
        got, wanted = (series.rename_axis("label").reset_index(name="value") for series in (got, wanted))
    expect(got).equals(wanted, columns=list(wanted.columns), ordered=False, rel=1e-6, abs=1e-9)


def agrees(run, right, names):
    return run.status == "passed" and all(
        holds(check_table, run.outputs[name], right.outputs[name]) for name in names
    )


def measure(trial, answer, model):
    if (right := run_code(trial, trial.case["solution"])).status != "passed":
        raise AgentError(f"The right answer does not pass: {right.reason}")
    with first_reply(code := trial.case[ANSWERS[answer]]) as url:
        run = trial.run(base_url=url, model=model)
    if not (run.attempts and run.attempts[0].passed):
        raise AgentError(f"The {answer} answer does not pass: {run.reason}")
    first = run_code(trial, code, audit=True) if run.accepted else run  # a revision has doubts of its own
    score = {"doubts": doubts_of(first), "reviewed": len(run.sent) > 1, "revised": bool(run.accepted)}
    return score | {"right": agrees(run, right, trial.case["outputs"]), "calls": len(run.sent) - 1}, [run]


def review_table(trials, results):
    wrong, right = ([s for trial in trials if (s := results.get(answer, trial))] for answer in ANSWERS)
    groups = [
        ("Wrong, with a doubt", [score for score in wrong if score["doubts"]], "9 in 10"),
        ("Wrong, with none", [score for score in wrong if not score["doubts"]], ""),
        ("Right", right, "all"),
    ]
    rows = [
        [name, *(total(scores, key) for key in ("reviewed", "revised", "calls")), share(scores, "right"), aim]
        for name, scores, aim in groups
    ]
    return table(["first reply", "reviewed", "revised", "calls", "end right", "aim"], rows)


@click.command(help=__doc__)
@click.option("--answer", "answers", type=click.Choice(ANSWERS), multiple=True, default=[*ANSWERS])
@options
def main(answers, only, jobs, folder):
    model, review = model_name(), Settings.load().review
    results = Results(folder, model, f"review-{review}")
    with set_up(cases("unseen-pairs"), only) as trials:
        for answer in answers:
            results.fill(answer, trials, partial(measure, answer=answer, model=model), jobs)
    print(f"{model}, review: {review}. Transcripts are in {results.folder}\n")
    print(review_table(trials, results))


if __name__ == "__main__":
    try:
        main()
    except AgentError as error:
        raise SystemExit(str(error)) from None
