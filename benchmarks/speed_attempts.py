"""One small attempt, beside other sandboxes and many times over; and what follows a pass."""

import os
import time
import tomllib
from contextlib import suppress
from dataclasses import replace
from statistics import median

import pandas as pd
import psutil
import speed_peers
from speed_rows import Row, faster, passing, shown, timed, typical, within

from agentnb import AgentError
from agentnb.sandbox import session
from tests.sandbox.rig import ROOT
from tests.scripted import code

COLUMNS = {"key": ["a", "b", "c", "d"] * 25, "number": list(range(100))}
CODE = "sums = table.groupby('key', as_index=False).number.sum()"
CHECKS = """
assert len(sums) == 4
assert list(sums.columns) == ['key', 'number']
assert sums.number.sum() == table.number.sum()
"""
WRITING = 0.3  # seconds that the model takes, in which the sandbox gets ready
SOAK = 500
SLACK = 1.15  # noise between the two ends of the soak


def cases():
    """Each task of the public set, with its inputs."""
    for case in tomllib.loads((ROOT / "tests/cases/tasks.toml").read_text("utf-8"))["task"]:
        namespace = {}
        exec(case["setup"], namespace)
        yield case, {name: namespace[name] for name in case["inputs"]}


def _solver(model, delay=0, **settings):
    table = pd.DataFrame(COLUMNS)

    def solve():
        model.says(replace(code(CODE), delay=delay))
        return passing("Sum `table` by key, as `sums`.", CHECKS, {"table": table}, **settings)

    return solve


def beside_peers(model):
    """Our time is a whole `solve`, less the wait for the model. The peers only run the code and checks."""
    solve = _solver(model, WRITING)
    whole = typical(solve, 40) - WRITING
    attempt = median(solve().attempts[0].seconds for _ in range(40))
    yield Row(f"Warm, clean attempt, as a whole `solve` less its model's {shown(WRITING)}", shown(whole))
    yield Row("Of that, running the code and confirming the result", shown(attempt))
    yield Row("A whole `solve` with an instant model, back to back", shown(typical(_solver(model), 40)))
    script = f"import pandas as pd\ntable = pd.DataFrame({COLUMNS})\n{CODE}{CHECKS}"
    for peer, name, times in [
        ("container", "a new container per attempt", 20),
        ("llm-sandbox", "llm-sandbox, kept open", 6),
        ("smolagents", "smolagents, which keeps its state", 1),
    ]:
        try:
            theirs, version = speed_peers.measure(peer, script)
        except speed_peers.NotRun as reason:
            yield Row(f"Against {name}", f"not run: {reason}", target=f"≥ {times} times")
            continue
        yield faster(f"Whole `solve` against {name}{version}", whole, theirs, times)
        if peer == "smolagents":
            yield faster("Running and confirming alone, against the same", attempt, theirs)
            yield faster("A warm look, against the same", speed_peers.measure("look", script)[0], theirs, 1)
    yield from back_ends(model)


def back_ends(model):
    """In turns, so that a change of the machine's load falls on both."""
    measure, times = "Warm attempt on Landlock against bubblewrap", {"landlock": [], "bubblewrap": []}
    try:
        for name in [*times] * 5:
            times[name].append(typical(_solver(model, sandbox=name), 20))
    except AgentError as error:
        yield Row(measure, f"not run: {str(error).splitlines()[-1]}")
    else:
        yield within(measure, *map(median, times.values()), 1)


def _supervisor():
    """None where the sandbox is not on this machine, or not ours to look at."""
    handle = session.current().status().handle
    with suppress(psutil.Error):
        if handle.isdigit():
            return next(p for p in psutil.Process(int(handle)).children(True) if p.name() != "bwrap")
        import docker

        return psutil.Process(docker.from_env().api.inspect_container(handle)["State"]["Pid"])


def soak(model):
    solve = _solver(model)

    def held():
        time.sleep(0.5)  # for the last run's clean-up
        model.headers.clear()  # the scripted model keeps them, in this process
        return {name: (p.memory_info().rss / 2**20, p.num_fds()) for name, p in processes.items()}

    typical(solve, 20)
    processes = {"kernel": psutil.Process()}
    if not os.getuid() and (supervisor := _supervisor()):  # it hides its files from other users
        processes["supervisor"] = supervisor
    before, times, after = held(), [timed(solve) for _ in range(SOAK)], held()
    yield within(f"{SOAK} attempts: last 100 against first", median(times[-100:]), median(times[:100]), SLACK)
    for name, (memory, files) in after.items():
        was_memory, was_files = before[name]
        yield Row(
            f"{SOAK} attempts: the {name}'s memory and open files",
            f"{was_memory:.0f} → {memory:.0f} MB, {was_files} → {files} files",
            f"{memory - was_memory:+.1f} MB, {files - was_files:+} files",
            "under 5 MB, no file",
            memory - was_memory < 5 and files <= was_files,
        )


def audits(model):
    """An upper bound: all of an audited run, which also prompts and runs the code."""
    times = []
    for case, inputs in cases():
        model.says(case["solution"])
        passing(case["task"], case["tests"], inputs)
        times.append(passing(case["task"], case["tests"], inputs, audit=True).seconds)
    yield Row(
        f"A whole run with confirmation and audits, over {len(times)} tasks",
        f"{shown(min(times))} to {shown(max(times))}",
        f"median {shown(median(times))}",
        "< 1.5 s",
        median(times) < 1.5,
    )


def stand_ins(model):
    model.says("""
from sklearn.linear_model import LinearRegression
fit = LinearRegression().fit([[0.0], [1.0]], [0.0, 2.0])
def double(x): return 2 * x
""")
    made = passing("Make `double` and `fit`.", "assert double(1) == 2 and fit", {}).outputs
    for measure, call, target in [
        ("Warm call of a stand-in: a function of a number", lambda: made["double"](3), 0.002),
        ("The same: a fitted model's `predict` on one row", lambda: made["fit"].predict([[1.0]]), 0.002),
    ]:
        seconds = typical(call, 500)
        yield Row(measure, f"{seconds * 1000:.2f} ms", "", f"< {target * 1000:g} ms", seconds < target)
