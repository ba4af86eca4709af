"""What a user waits for in a real kernel: loading the extension, the first cell, and a replayed one."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from speed_attempts import CHECKS, CODE, COLUMNS, cases
from speed_rows import Row, against, shown, timed, typical, within

from tests.kernels import Kernel
from tests.scripted import code

MODEL_SECONDS, PAUSE = 3, 3
HEAVY = ("openai", "docker", "pandas")


def _kernel():
    return Kernel(Path.cwd(), cold=True)


def _in_new_kernel(line):
    """Its time, and the heavy libraries that it imported."""
    with closing(_kernel()) as kernel:
        said = kernel.ok(
            f"import sys, time\nstarted = time.perf_counter()\n{line}\n"
            f"print(time.perf_counter() - started, *(name for name in {HEAVY} if name in sys.modules))"
        )
    seconds, *imported = said.printed.splitlines()[-1].split()
    return float(seconds), imported


def loading(model):
    pairs = [(_in_new_kernel("%load_ext agentnb"), _in_new_kernel("import ipywidgets")) for _ in range(5)]
    ours, theirs = (median(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
    yield within("`%load_ext agentnb` against `import ipywidgets`", ours, theirs, 1.5)
    imported = pairs[0][0][1]
    yield Row(f"Of {', '.join(HEAVY)}, it imports", ", ".join(imported) or "none", "", "none", not imported)


def _first_and_later(pause):
    cell = f"%%agent --no-replay\nSum `table` by key, as `sums`.\n---{CHECKS}"
    with closing(_kernel()) as kernel:
        kernel.ok("%load_ext agentnb")
        kernel.ok(f"import pandas as pd\ntable = pd.DataFrame({COLUMNS})")
        time.sleep(pause)
        return timed(lambda: kernel.ok(cell)), timed(lambda: kernel.ok(cell))


def first_cell(model):
    model.says(replace(code(CODE), delay=MODEL_SECONDS))
    for pause, how in [(PAUSE, f"after a pause of {PAUSE} s"), (0, "with no pause, as in Run All")]:
        first, later = map(median, zip(*(_first_and_later(pause) for _ in range(3)), strict=True))
        yield Row(
            f"First cell against a later one, with a {MODEL_SECONDS} s model, {how}",
            against(first, later),
            f"{shown(first - later)} more",
            "< 300 ms",
            first - later < 0.3,
        )


def replay(model):
    case = next(case for case, _ in cases() if case["id"] == "add-airline-names")
    model.says(case["solution"])
    with closing(_kernel()) as kernel:
        kernel.ok(f"%load_ext agentnb\n{case['setup']}")

        def cell(flags):
            return lambda: kernel.ok(f"%%agent {flags}\n{case['task']}\n---\n{case['tests']}", id="cell")

        cell("")()
        audited, bare = (typical(cell(f"--offline {flags}"), 21) for flags in ("", "--no-audit"))
        plain = typical(lambda: kernel.ok(f"{case['solution']}\n{case['tests']}"), 21)
    yield within(
        "Replayed cell (a join of 6,099 flights) against the same with `--no-audit`", audited, bare, 1.5
    )
    yield within("The same against its code and checks run plainly", audited, plain, 5)


FULL_NOTEBOOK = """\
big = pd.DataFrame(np.ones((10_000_000, 10)))
for n in range(125):
    globals()[f"table_{n}"] = pd.DataFrame({f"column_{n}_{c}": range(100) for c in range(12)})
    globals()[f"array_{n}"], globals()[f"number_{n}"] = np.arange(1000), n
    exec(f"def function_{n}(table, limit={n}): return table.head(limit)")
"""
PEAK_MEMORY = "__import__('resource').getrusage(0).ru_maxrss // 1024"


def full_notebook(model):
    model.says("6 * 7")
    cell = "%%agent --no-replay\nWhat is six times seven?"
    with closing(_kernel()) as empty, closing(_kernel()) as full:
        for kernel in (empty, full):
            kernel.ok("%load_ext agentnb\nimport numpy as np, pandas as pd")
            kernel.ok(cell)
        full.ok(FULL_NOTEBOOK)
        before = int(full.value(PEAK_MEMORY))
        pairs = [[timed(partial(kernel.ok, cell)) for kernel in (full, empty)] for _ in range(21)]
        grown = int(full.value(PEAK_MEMORY)) - before
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield Row(
        "A cell among 500 variables and a 10M-row table that it does not use, against an empty notebook",
        against(ours, theirs),
        f"{shown(ours - theirs)} more",
        "< 50 ms",
        ours - theirs < 0.05,
    )
    yield Row("The kernel's extra memory for it", f"{grown} MB beside 763 MB", "", "no copy", grown < 20)
