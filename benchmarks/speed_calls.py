"""How many calls a run makes, what agentnb adds to their time, and how much of them a server could cache.

A character repeats if it lies in the prefix that its call shares with the call before.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, takewhile
from operator import eq

import pandas as pd
from speed_attempts import CODE, COLUMNS, WRITING
from speed_rows import Row, passing, shown, typical

from benchmarks.trials import Trial, cases
from benchmarks.trust import doubts_of
from tests.scripted import Reply, code, text_of

TASK = "logger-that-changes-unit"
DRAFT = "expect(monthly).rows(12).unique('month').no_nulls().between('mean_f', 0, 100)"
LOOKS = (
    "import pandas as pd\nlog = pd.read_csv('roof.csv')\nlog.info()\nlog.describe()",
    "log.groupby(log['time'].str[:7])['temperature'].describe()",
    "print(log[log['time'].str.startswith('#').rolling(7, center=True).max() == 1].to_string())",
)
CRASH = "import pandas as pd\nlog = pd.read_csv('roof.csv')\nmonthly = pd.to_datetime(log['time']).dt.month"
COMMENT = "July is the warmest month. The logger wrote Celsius for part of the year, which is converted."


def _received(model):
    """Each request as one text. The review's come last."""
    return [
        "".join(f"{message['role']}\n{text_of(message)}\n" for message in request["messages"])
        for request in (*model.requests, *model.reviews)
    ]


def repeated_share(calls):
    prefixes = (sum(takewhile(bool, map(eq, *pair))) for pair in pairwise(calls))
    return sum(prefixes) / sum(map(len, calls[1:]))


def overhead(model):
    """Two looks, a failed attempt, a pass and its review, with default settings."""
    table = pd.DataFrame(COLUMNS)
    steps = ["# look\ntable.describe()", "# look\ntable.key.unique()", f"{CODE}\nsums.total", f"{CODE}\nsums"]

    def solve():
        model.says(*(replace(code(step), delay=WRITING) for step in steps))
        model.comments(Reply("The sums are close.", delay=WRITING))
        run = passing("Sum `table` by key.", "", {"table": table}, audit=True)
        if (len(run.looks), len(run.attempts), len(_received(model))) != (2, 2, 5):
            raise SystemExit(f"The benchmark's own run went another way: {run.reason}")

    def plainly():
        for step in steps:
            with suppress(AttributeError):
                exec(step, {"table": table})

    ours = typical(solve, 11) - 5 * WRITING - typical(plainly, 11)
    yield Row(
        "A run of five calls: time outside the model and the code", shown(ours), "", "< 500 ms", ours < 0.5
    )


def calls(model):
    trials = {case["id"]: Trial(case) for case in cases("hard-tasks") if case["tests"] or case["id"] == TASK}
    untested = trials.pop(TASK)
    replies = [*(f"# look\n{look}" for look in LOOKS), CRASH, untested.case["solution"]]
    for measure, missing_tests, draft in [
        ("Characters of later calls that repeat the call before: looks, a failure, a review", "skip", []),
        ("The same, after a call that drafts the tests", "write", [DRAFT]),
    ]:
        model.says(*draft, *replies)
        model.comments(Reply(COMMENT))
        run = untested.run(missing_tests=missing_tests)
        if (len(run.looks), len(run.attempts), run.summary) != (len(LOOKS), 2, COMMENT):
            raise SystemExit(f"The benchmark's own run went another way: {run.reason}")
        share = repeated_share(sent := _received(model))
        measured = f"{len(sent)} calls, of {len(sent[0]):,} to {len(sent[-1]):,} characters"
        yield Row(measure, measured, f"{share:.1%}", "≥ 80%", share >= 0.8)

    counts = []
    for trial in trials.values():
        model.says(trial.case["solution"])
        if (run := trial.run()).status == "passed" and not doubts_of(run):
            counts.append(len(_received(model)))
    measure, most = "Calls for a step that passes the user's tests with no doubt", max(counts)
    yield Row(measure, f"the most, over {len(counts)} of {len(trials)} tasks", str(most), "1", most == 1)
