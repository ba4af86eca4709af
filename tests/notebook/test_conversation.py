"""Looking, asking, answering and following up."""

from pathlib import Path

import pytest

from tests.scripted import Reply, code

pytestmark = pytest.mark.shared_kernel

PENGUINS = """\
import pandas as pd
df = pd.DataFrame({"species": ["Adelie ", "Gentoo", "Gentoo"], "mass": [3700.0, 6300.0, None]})
"""


def test_a_look_goes_back_to_the_model_costs_no_attempt_and_binds_nothing(kernel, model):
    kernel.ok(PENGUINS)
    model.says("# look\nkinds = df.species.unique().tolist()\nkinds", "df.species.str.strip().nunique()")
    done = kernel.ok("%%agent -n 1\nHow many kinds are there?")
    assert "['Adelie ', 'Gentoo']" in model.prompt(1)
    assert done.bundle["text/plain"].startswith("2\n○ Ran, unchecked\n")
    assert "used df · looked at 1 thing" in done.bundle["text/plain"]
    assert kernel.value("'kinds' in globals()") == "False"

    model.says("# look\nprint(df)\ndf", "len(df)")
    kernel.ok("%%agent --share schema\nHow long is `df`?")
    assert (len(model.requests), "Gentoo" in model.heard) == (2, False)

    model.says("# look\n1", "# look\n2", "# look\n3")
    run = kernel.execute("%%agent --max-looks 2\nWhat else?").run
    assert (len(run.looks), run.status) == (2, "failed")


def test_a_look_shows_every_expression_and_a_repeated_one_is_the_last(kernel, model):
    kernel.ok(PENGUINS)
    look = "# look\ndf.species[0]\nprint('between')\nheaviest = int(df.mass.max())"
    model.says(look, look, look, "len(df)")
    run = kernel.ok("%%agent\nHow long is the table?").run
    assert [seen.output for seen in run.looks] == ["Adelie \nbetween\n"] * 2
    assert ["no looks left" in model.prompt(n) for n in (1, 2)] == [False, True]


def test_a_question_stops_the_run_and_its_answer_mends_the_cell_for_good(kernel, model):
    kernel.ok(PENGUINS)
    model.says(Reply("**QUESTION:** In grams or kilograms?"))
    cell = "%%agent\nWhat is the top mass?"
    run = kernel.execute(cell, "a").run
    assert (run.status, run.stop, run.question) == ("failed", "question", "In grams or kilograms?")

    model.says(Reply(f"Dividing by 1000.\n{code('df.mass.max() / 1000').text}\nASSUMPTION: mass is in grams"))
    done = kernel.ok("%agent retry in kg, ok?", "b")
    assert all(text in model.heard for text in ("In grams or kilograms?", "in kg, ok?"))
    assert all(text in done.bundle["text/html"] for text in ("6.3", "mass is in grams", "Dividing by 1000."))

    model.says()
    kernel.restart()
    kernel.ok(PENGUINS)
    assert kernel.ok(cell, "a").run.assumptions == ["mass is in grams"]
    assert kernel.ok("%agent retry in kg, ok?", "b").run.answer.summary == "6.3"


def test_prose_with_no_code_is_shown(kernel, model):
    model.says(Reply("There is no table of <b>prices</b> here."))
    shown = kernel.execute("%%agent -o price\nWhat is the price?").bundle["text/html"]
    assert "no table of &lt;b&gt;prices" in shown.partition("The model wrote, unchecked")[2]


def test_an_answer_is_the_cells_value_once_and_mentioned_names_are_bound(kernel, model):
    kernel.ok(PENGUINS)
    model.says("df.groupby('species').mass.mean()")
    done = kernel.ok("%%agent\nWhat is the mean mass by species?")
    assert not done.contents("execute_result")
    assert (
        kernel.value(f"(_['Gentoo'].item(), Out[{done.reply['execution_count']}] is _)") == "(6300.0, True)"
    )
    assert len(model.requests) == 1

    model.says("cut = 5000\nheavy = df[df.mass > cut]")
    kernel.ok("%%agent\nNow keep the big ones, and call them heavy.")
    assert kernel.value("(len(heavy), 'cut' in globals())") == "(1, False)"
    assert "What is the mean mass by species?\n```python\ndf.groupby('species')" in model.heard


def test_an_edit_waits_for_apply_and_is_applied_once(kernel, model):
    kernel.ok(PENGUINS)
    model.says("df['mass'] = df.mass / 1000\ndf.dropna(inplace=True)")
    cell = "%%agent\nDrop the null rows of df, and put mass in kg."
    assert "3 → 2 rows" in kernel.ok(cell, "a").bundle["text/plain"]
    assert kernel.value("len(df)") == "3"
    for _ in range(2):
        kernel.ok("%agent apply")
        assert kernel.value("df.mass.tolist()") == "[3.7, 6.3]"
        kernel.ok(cell, "a")
    kernel.ok(cell.replace("%%agent", "%%agent --no-tests -o df"), "a")
    assert (kernel.value("df.mass.tolist()"), len(model.requests)) == ("[3.7, 6.3]", 1)

    model.says("df = df.head(1)")
    kernel.ok("%%agent\nKeep the first row.")
    kernel.ok("df = df.assign(mine=1)")
    assert "`df` has changed since" in kernel.execute("%agent apply").error
    assert kernel.value("df.shape") == "(2, 3)"


def test_edited_words_start_from_the_cells_code_and_a_failure_names_what_is_stale(kernel, model):
    kernel.ok(PENGUINS)
    model.says("top = df.mass.max()  # the first way")
    kernel.ok("%%agent --no-audit\nThe top mass as `top`.\n---\nassert top > 0", "a")
    model.says("top = -1")
    done = kernel.execute("%%agent -n 1\nThe top mass as `top`, in kg.\n---\nassert top > 0", "a")
    assert "# the first way" in model.heard
    assert "`top` is stale" in done.bundle["text/plain"]


def test_a_retry_keeps_to_its_step_uses_its_current_tests_and_replays(kernel, model):
    first = "%%agent --no-audit\nA number as `x`.\n---\nassert x > 0"
    second = "%%agent --no-audit\nA word as `w`.\n---\nassert w"
    model.says("x = 1", "x = 2", "w = 'a'")
    cells = [(first, "a"), ("%agent retry bigger", "b"), (second, "c")]
    for source, id in cells:
        kernel.ok(source, id)
    model.says()
    assert kernel.ok(*cells[1]).run.task == "A number as `x`."
    for ids in (True, False):  # nbclient sends none
        kernel.restart()
        for source, id in cells:
            kernel.ok(source, id if ids else None)
        assert kernel.value("(x, w)") == "(2, 'a')"

    kernel.restart()
    kernel.ok(f"{first}\nassert x % 2", "a")
    model.says("x = 3")
    assert [attempt.passed for attempt in kernel.ok(*cells[1]).run.attempts] == [False, True]


def test_fix_starts_from_before_the_broken_cell_and_shows_the_users_own_function(kernel, model):
    kernel.ok(
        "price, token = 100, 'canary-1'\ndef with_fee(amount):\n    return amount + fee_table['canary-2']"
    )
    kernel.execute("price = price * 3\ntotal = with_fee(price)")
    model.says("price = price * 3\ntotal = price + 60")
    kernel.ok("%agent fix")
    assert kernel.value("total") == "360"
    assert "def with_fee(amount)" in model.heard
    assert "canary" not in model.heard

    kernel.ok("import pandas as pd\npeople = pd.DataFrame({'ssn': ['123-45-6789']})")
    kernel.execute("numbers = people.ssn.astype(int)")
    model.says("numbers = people.ssn.str.replace('-', '').astype(int)")
    kernel.ok("%agent fix --share schema")
    assert ("ValueError" in model.heard, "6789" in model.heard) == (True, False)


def test_fix_mends_a_cell_that_raised_before_agentnb_was_loaded(kernel, model):
    for broken, fixed in (("total = sum(prices, k=1)", True), ("prices.append(3)\ntotal = 1 / 0", False)):
        kernel.restart(load=False)
        kernel.ok("prices = [1, 2]")
        kernel.execute(broken)
        kernel.ok("%load_ext agentnb")
        model.says("total = sum(prices)")
        done = kernel.execute("%agent fix")
        assert kernel.value("total") == "3" if fixed else "may have changed `prices`" in done.error


def test_a_comment_may_stand_above_the_magic_and_a_users_older_template_still_works(kernel, model):
    Path(".agentnb/prompts").mkdir(parents=True)
    Path(".agentnb/prompts/system.md").write_text("Write Python.\n{{ guidelines }}")
    Path(".agentnb/prompts/code.md").write_text("Do: {{ task }} {{ inputs }} {{ outputs }}")
    kernel.ok(PENGUINS)
    model.says("len(df)")
    assert kernel.ok("# how big?\n%%agent\nHow many rows?").run.answer.summary == "3"
    assert all(text in model.heard for text in ("Write Python.", "Do: How many rows?", "`df`"))
