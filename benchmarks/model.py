"""Run the tasks against the configured endpoint, and score them with an oracle that the loop never sees.

Three strategies share each task's first answer, so they differ only in what they do after it fails:
one shot stops, resampling asks the same question again, and the loop feeds the failure back.
Results are appended to a file as they come, with transcripts, so a run that was stopped carries on.
"""

import json
import re
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import click

import agentnb
from agentnb.cell.parse import suite_of
from agentnb.cell.variables import resolve_task
from agentnb.model.endpoint import Endpoint
from agentnb.record import to_json
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store

ROOT = Path(__file__).parent.parent
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}


class Trial:
    """One task, with its inputs."""

    def __init__(self, case):
        exec(case["setup"], namespace := {})
        self.case, self.inputs = case, {name: namespace[name] for name in case["inputs"]}

    def run(self, tests, watch=None, missing_tests="write", **settings):
        case, inputs = self.case, self.inputs
        task = resolve_task(
            case["task"], suite_of(tests, ""), inputs, offered=[*inputs], outputs=case["outputs"]
        )
        with tempfile.TemporaryDirectory() as folder:
            return run_task(Request(task, missing_tests), Settings.load({"store": folder, **settings}), watch)

    def passes(self, code, tests):
        """The verdict comes from the sandbox, like any other."""
        task, outputs = self.case["task"], sorted(self.case["outputs"])
        with tempfile.TemporaryDirectory() as folder:
            Store(folder, print).save(Entry(task, "code", [], outputs, code, False, "user", "", ""))
            options = {"outputs": outputs, "store": folder, "offline": True, "audit": False}
            return agentnb.solve(task, tests, self.inputs, **options).status == "passed"

    def score(self, *runs):
        last = runs[-1]
        return {
            "passed": last.status == "passed",
            "right": last.status == "passed" and self.passes(last.code, self.case["oracle"]),
            "doubted": any(not warning.folded for warning in last.warnings),
            "weak": any(warning.folded for warning in last.warnings),
            "calls": sum(len(run.sent) for run in runs),
            "tokens": sum(run.tokens for run in runs),
            "runs": [to_json(run) for run in runs],
        }


def solving(trial, answers, resample):
    firsts = []  # the loop's run as it stood when its first answer had been judged

    def watch(run):
        if run.attempts and not firsts:
            firsts.append(run)

    looped = trial.run(trial.case["tests"], watch, max_iters=answers)
    sampled = [firsts[0] if firsts and not firsts[0].attempts[0].passed else looped]
    while resample and sampled[-1].status != "passed" and len(sampled) < answers:
        sampled.append(trial.run(trial.case["tests"], max_iters=1))
    strategies = {"one shot": sampled[:1], "resampling": sampled if resample else [], "loop": [looped]}
    return {name: trial.score(*runs) for name, runs in strategies.items() if runs}


def solving_table(results):
    yield "| strategy | solved | of those that one shot misses | passed but wrong | of those, with a doubt "
    yield "| with tests called weak | calls | tokens |\n" + "|---" * 8 + "|\n"
    for strategy in filter(results[0].get, ("one shot", "resampling", "loop")):
        scores = [result[strategy] for result in results]
        missed = [result[strategy] for result in results if not result["one shot"]["right"]]
        wrong = [score for score in scores if score["passed"] and not score["right"]]
        cells = [
            *(f"{total(among, 'right')} of {len(among)}" for among in (scores, missed)),
            *(len(wrong), total(wrong, "doubted"), total(wrong, "weak")),
            *(total(scores, "calls"), f"{total(scores, 'tokens'):,}"),
        ]
        yield f"| {strategy} | {' | '.join(map(str, cells))} |\n"


def drafting(trial):
    run, case = trial.run("", missing_tests="draft"), trial.case
    try:
        accepts = bool(run.tests) and trial.passes(case["solution"], run.tests)
        rejects = accepts and not trial.passes(case.get("wrong") or case["failing"], run.tests)
    except agentnb.AgentError:  # they fail whatever the code does
        accepts = rejects = False
    return {"drafted": bool(run.tests), "accepts": accepts, "rejects": rejects, "runs": [to_json(run)]}


def drafting_table(results):
    yield "| tasks | usable tests | that accept the right answer | and reject a wrong one |\n"
    yield "|---|---|---|---|\n"
    counts = (total(results, key) for key in ("drafted", "accepts", "rejects"))
    yield f"| {len(results)} | {' | '.join(map(str, counts))} |\n"


def total(scores, key):
    return sum(score[key] for score in scores)


def resumed(path, cases, measure):
    """Yield each case's result, from the file if it is there."""
    path.touch()
    done = dict(map(json.loads, path.read_text().splitlines()))
    for case in cases:
        if case["id"] not in done:
            done[case["id"]] = measure(Trial(case))
            with path.open("a") as file:
                print(json.dumps([case["id"], done[case["id"]]]), file=file)
        click.echo(f"{case['id']}: done", err=True)
        yield done[case["id"]]


@click.command(help=__doc__)
@click.option("--half", type=click.Choice(HALVES), default="held-out", show_default=True)
@click.option("--answers", default=3, show_default=True, help="How many resampling and the loop may try.")
@click.option("--resample/--no-resample", default=True, help="Leave it out to save time when tuning.")
@click.option("--drafts", is_flag=True, help="Measure the tests that the model drafts, and not its code.")
@click.option("--only", default="", help="Tasks whose id or level matches this pattern.")
@click.option("--results", type=Path, help="The file to carry on from. Default: one in .cache/.")
def main(half, answers, resample, drafts, only, results):
    model = Endpoint(Settings.load()).probe().partition(",")[0]
    kind = "drafts" if drafts else f"{answers}{'' if resample else '-loop'}"
    results = results or ROOT / ".cache" / f"bench-{re.sub(r'[^A-Za-z0-9.]+', '-', model)}-{kind}.jsonl"
    results.parent.mkdir(exist_ok=True)
    cases = tomllib.loads((ROOT / "tests/cases/tasks.toml").read_text("utf-8"))["task"][HALVES[half]]
    if not (cases := [case for case in cases if re.search(only, f"{case['id']} {case['level']}")]):
        raise click.UsageError(f"No task in that half matches {only!r}. Try `--half both`.")
    measure = drafting if drafts else partial(solving, answers=answers, resample=resample)
    table = (drafting_table if drafts else solving_table)([*resumed(results, cases, measure)])
    print(f"{model}, half: {half}\n\n{''.join(table)}")


if __name__ == "__main__":
    try:
        main()
    except agentnb.AgentError as error:
        raise SystemExit(str(error)) from None
