"""What the benchmarks with a real model share: tasks, run side by side, with results that outlast a stop."""

import json
import re
import tempfile
import tomllib
from contextlib import chdir, contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path

import click
import pytest

from agentnb import AgentError, expect
from agentnb.cell.parse import suite_of
from agentnb.cell.variables import resolve_task
from agentnb.model.endpoint import Endpoint
from agentnb.record import to_json
from agentnb.run.grants import grant
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
ONE_SHOT = {"max_iters": 1, "max_looks": 0, "review": "never", "missing_tests": "skip"}


class Trial:
    """One task, with its inputs. Its files are made in the working folder."""

    def __init__(self, case):
        exec(case["setup"], namespace := {})
        self.case, self.namespace = case, namespace
        self.inputs = {name: namespace[name] for name in case["inputs"]}

    def run(self, tests=None, watch=None, missing_tests="write", **settings):
        case, inputs = self.case, self.inputs
        suite = suite_of(case["tests"] if tests is None else tests, "")
        task = resolve_task(case["task"], suite, inputs, offered=[*inputs], outputs=case["outputs"])
        request = Request(grant(task, case.get("files", ()), (), ()), missing_tests)
        with tempfile.TemporaryDirectory() as folder:
            return run_task(request, Settings.load({"store": folder, **settings}), watch)

    def accepts(self, results):
        """Compare results with the setup's `truth`, by the task's oracle."""
        names = {"expect": expect, "pytest": pytest, "truth": self.namespace["truth"]}
        return holds(exec, self.case["oracle"], results | names)


def holds(check, *arguments):
    """A result of the wrong shape can make a check raise anything."""
    try:
        check(*arguments)
    except Exception:
        return False
    return True


def cases(name):
    return tomllib.loads((ROOT / f"tests/cases/{name}.toml").read_text("utf-8"))["task"]


@contextmanager
def set_up(cases, only):
    """Yield the trials that match, in a working folder of their own."""
    if not (cases := [case for case in cases if re.search(only, f"{case['id']} {case.get('level', '')}")]):
        raise click.UsageError(f"No task matches {only!r}.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield [Trial(case) for case in cases]


def model_name():
    return Endpoint(Settings.load()).probe().partition(",")[0]


class Results:
    """A folder with a score and a transcript for each task, under each part of a benchmark."""

    def __init__(self, folder, model, kind):
        default = ROOT / ".cache" / re.sub(r"[^\w.]+", "-", f"bench-{model}-{kind}")
        self.folder = (folder or default).resolve()

    def _path(self, part, trial):
        return self.folder / part / f"{trial.case['id']}.json"

    def get(self, part, trial):
        path = self._path(part, trial)
        return json.loads(path.read_text("utf-8"))["score"] if path.exists() else None

    def fill(self, part, trials, measure, jobs):
        """Measure the trials that have no score yet. One that breaks does not cost the others theirs."""

        def work(trial):
            try:
                score, runs = measure(trial)
            except AgentError as error:
                return trial, error
            return trial, self._save(self._path(part, trial), score, runs)

        missing = [trial for trial in trials if self.get(part, trial) is None]
        with ThreadPool(jobs) as pool:  # unlike an executor, it does not wait for the model after Ctrl-C
            for trial, outcome in pool.imap_unordered(work, missing):
                click.echo(f"{part}, {trial.case['id']}: {outcome}", err=True)
        if left := sum(self.get(part, trial) is None for trial in trials):
            raise AgentError(f"{left} of {len(trials)} tasks have no score. The same command carries on.")

    def _save(self, path, score, runs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".txt").write_text("\n\n".join(filter(None, transcript(runs))), "utf-8")
        whole = json.dumps({"score": score, "runs": [to_json(run) for run in runs]})
        path.with_suffix(".part").write_text(whole, "utf-8")
        path.with_suffix(".part").replace(path)
        return ", ".join(f"{name} {value}" for name, value in score.items())


def transcript(runs):
    """Yield each message once. The last reply is in no request, so a run ends with what came of it."""
    for run in runs:
        for number, news in enumerate(to_json(run)["sent"], 1):
            yield from (f"=== call {number}, {message['role']}\n{message['content']}" for message in news)
        yield from (f"=== {run.status}: {run.reason}", run.code, run.summary or run.question)
        yield from (f"{warning.kind}: {warning.message}" for warning in run.warnings)
        yield from run.notes


def total(scores, key):
    return sum(score[key] for score in scores)


def share(scores, key):
    return f"{total(scores, key)} of {len(scores)}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def options(command):
    only = click.option("--only", default="", help="Tasks whose id or level matches this pattern.")
    return side_by_side(only(command))


def side_by_side(command):
    for option in (
        click.option("--jobs", type=click.IntRange(1), default=1, help="How many tasks run side by side."),
        click.option(
            "--results",
            "folder",
            type=click.Path(file_okay=False, path_type=Path),
            help="The folder to carry on from. Default: one in .cache/.",
        ),
    ):
        command = option(command)
    return command
