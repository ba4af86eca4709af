"""Count how often the warnings are right, on pairs of right and subtly wrong code. It needs no model.

Each answer is given by a scripted model and really run. A check that is suggested for the right answer
counts as catching the wrong one if that then fails.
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
from tests.scripted import ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
SETS = ("tasks", "pairs", "more-pairs", "harder-pairs", "mixed-pairs", "unseen-pairs")
NAMES = {"coercion": "lost-values", "dates": "misread-dates", "join": "multiplied-rows"}


@dataclass(frozen=True)
class Outcome:
    id: str
    false_doubts: list[str]
    suggestions: list[str]
    has_wrong: bool = False
    corruption: str = ""
    doubts: tuple[str, ...] = ()
    caught_by_shown: bool = False
    caught_by_any: bool = False

    @property
    def is_missed(self):
        return self.has_wrong and not (self.doubts or self.caught_by_shown)


def doubts_of(run):
    return [warning.kind for warning in run.warnings if not warning.folded]


def measure(case, model):
    namespace = {}
    exec(case["setup"], namespace)
    inputs = {name: namespace[name] for name in case["inputs"]}

    def solve(code, more=(), audit=True):
        model.says(code)
        tests = "\n".join([case["tests"], *more])
        options = {"outputs": case["outputs"], "max_iters": 1, "replay": False, "audit": audit}
        return agentnb.solve(case["task"], tests, inputs, **options)

    right = solve(case["solution"])
    if right.status != "passed":
        raise SystemExit(f"{case['id']}: the right answer fails: {right.attempts[0].failures}")
    shown = [suggestion.check for suggestion in right.strength.suggestions] if right.strength else []
    if shown and solve(case["solution"], shown, False).status != "passed":
        raise SystemExit(f"{case['id']}: the right answer fails its own suggestions: {shown}")
    if not case.get("wrong") or (wrong := solve(case["wrong"])).status != "passed":
        return Outcome(case["id"], doubts_of(right), shown)
    offered = [check for warning in right.warnings for check in warning.checks]
    by_shown, by_any = (
        solve(case["wrong"], more, False).status != "passed" for more in (shown, shown + offered)
    )
    kinds = tuple(doubts_of(wrong))
    return Outcome(
        case["id"], doubts_of(right), shown, True, case.get("corruption", ""), kinds, by_shown, by_any
    )


def rows(sets):
    def row(measure, target, counted, among):
        cells = [
            f"{sum(map(counted, chosen))} of {len(chosen)}" for chosen in ([*filter(among, s)] for s in sets)
        ]
        return f"| {measure} | {' | '.join(cells)} | {target} |"

    def wrong(outcome):
        return outcome.has_wrong

    yield row("Right answers that raise a doubt", "at most 1 in 20", lambda o: bool(o.false_doubts), bool)
    yield row(
        "Wrong answers with no doubt, which no shown suggestion catches",
        "at most 1 in 10",
        lambda o: o.is_missed,
        wrong,
    )
    yield row(
        "The same, counting the pins of today's values too",
        "",
        lambda o: o.is_missed and not o.caught_by_any,
        wrong,
    )
    yield row(
        "Coercions, swapped dates and repeating joins that are named",
        "9 in 10",
        lambda o: NAMES[o.corruption] in o.doubts,
        lambda o: o.corruption,
    )
    most = (str(max(len(outcome.suggestions) for outcome in outcomes)) for outcomes in sets)
    yield f"| Most suggestions shown for a run | {' | '.join(most)} | at most 3 |"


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
    print(
        f"| measure | {' | '.join(f'`{name}`' for name in sets)} | target |",
        "|---" * (len(sets) + 2) + "|",
        sep="\n",
    )
    print(*rows(list(sets.values())), sep="\n")


if __name__ == "__main__":
    main()
