"""`%%check` beside a model: mending one, following one, and taking an agent cell's place."""

import pytest

from agentnb.steps.plain import check_cell

pytestmark = pytest.mark.shared_kernel

DATA = "import pandas as pd\ndf = pd.DataFrame({'id': [1, 2, 2], 'g': [1000, 2000, 2000]})"
BROKEN = """%%check {}
df["g"] = df["g"] / 1000
top = df.nlargest(1, "g")
---
expect(df).unique("id")
assert df.g.max() == before.df.g.max() / 1000
--- hidden
assert len(df) == 1 + 1"""
MENDED = 'df["g"] = df["g"] / 1000\ndf = df.drop_duplicates()\ntop = df.nsmallest(1, "g")'


def test_fix_mends_the_code_against_the_tests_from_the_inputs_as_they_were(kernel, model):
    for flag in ("", "--no-raise"):
        kernel.ok(DATA)
        assert kernel.execute(BROKEN.format(flag)).run.status == "failed"
        model.says('df["g"] = df["g"] / 1000\ntop = df', MENDED)
        run = kernel.ok("%agent fix --no-replay --no-audit --review never").run
        assert [attempt.score for attempt in run.attempts] == [(1, 3), (3, 3)]
        assert kernel.value("df.g.tolist(), top.id.tolist()") == "([1.0, 2.0], [1])"
        assert "1 + 1" not in str(run.sent)
        assert "unique" in run.sent[0][-1].content

    kernel.ok(DATA)
    kernel.execute(BROKEN.format(""))
    kernel.ok("df['mine'] = 1")
    assert "`df` has changed since" in kernel.execute("%agent fix").error
    kernel.execute("%%check\nassert df.empty")
    assert "no code to mend" in kernel.execute("%agent fix").error

    kernel.execute("%%check\ntotal = df.G.sum()\n---\nassert total == 5")
    model.says("total = df.g.sum()")
    assert kernel.ok("%agent fix --no-audit").run.best.score == (1, 1)


def test_an_agent_cell_is_told_the_code_and_can_be_replaced_by_a_check(kernel, model):
    kernel.ok(DATA)
    kernel.ok("%%check --no-audit\ndf['kg'] = df.g / 1000\n--- hidden\nassert df.kg.min() < 77")
    model.says("ids = df.id\ndf = df[~ids.duplicated()]")
    tests = "assert len(df) == len(before.df) - 1\n--- hidden\nassert df.id.is_unique"
    run = kernel.ok(f"%%agent -o df --no-audit\nDrop repeats from `df`.\n---\n{tests}").run
    assert "df['kg'] = df.g / 1000" in str(run.sent[0][-1].content)
    assert "< 77" not in str(run.sent)

    inserted = kernel.ok("%agent insert").inserted[0]
    edited = kernel.execute(f"%%check\n{inserted}\ndf = df.head(1)\n---\nassert len(df)")
    assert "This cell was not run" in edited.error

    kernel.ok(f"{DATA}\nids = 'mine'")
    checks = kernel.ok(check_cell(run)).run.best.checks
    assert [(check.passed, check.hidden) for check in checks] == [(True, False), (True, True)]
    assert kernel.value("len(df), ids") == "(2, 'mine')"
