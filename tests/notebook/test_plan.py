"""A goal in a kernel: what it binds and leaves alone, and how it is stopped, answered and steered."""

from pathlib import Path

import pytest

from agentnb.render.plan_cells import step_cells
from tests.plans import (
    BEST,
    BEST_CODE,
    GOAL,
    SALES,
    SALES_CODE,
    SETUP,
    TOTALS,
    TOTALS_CODE,
    WRITE_UP,
    steps,
    whole_plan,
)
from tests.scripted import Reply, held

pytestmark = pytest.mark.shared_kernel

CELL = f"%%agent --plan\n{GOAL}"
DONE = Reply(WRITE_UP)
RECENT = SALES.replace("above zero", "above zero, and not from 2020").replace(
    "(orders.amount > 0)", "((orders.amount > 0) & (orders.year != 2020))"
)
RECENT_CODE = "sales = orders[(orders.amount > 0) & (orders.year != 2020)]"


@pytest.fixture
def kernel(kernel):
    kernel.ok(f"%config AgentNB.audit = False\n{SETUP}")
    return kernel


def test_it_is_steered_by_its_words_or_a_retry_and_keeps_the_steps_that_this_does_not_touch(kernel, model):
    model.says(*whole_plan())
    kernel.ok(CELL, "goal")
    assert kernel.value("totals.to_dict()") == "{'a': 3, 'b': 4, 'c': 5}"

    model.says(steps(_1=RECENT), RECENT_CODE, Reply("Without 2020."))
    run = kernel.ok(f"{CELL}\nLeave out 2020.", "goal").run
    assert all(text in model.prompt(0) for text in ("Leave out 2020.", "It used to read", TOTALS))
    assert SALES_CODE in model.prompt(1), "the new version starts from the old code"
    assert ([bool(step.sent) for step in run.steps], run.summary) == ([True, False, False], "Without 2020.")
    assert kernel.value("totals.to_dict()") == "{'a': 2, 'b': 4, 'c': 5}"

    for replies in ([steps(_3=""), Reply("Shorter.")], []):
        model.says(*replies)
        assert kernel.ok(f"{CELL}\nLeave out 2020.", "goal").run.calls == 0
        run = kernel.ok("%agent retry drop the question", "retry").run
        assert (len(run.steps), run.summary, run.calls) == (2, "Shorter.", len(replies))
    model.says(Reply("OK"), Reply(status=400, body={"message": "gone"}))
    kernel.execute("%agent retry in German", "german")
    model.says(Reply("Kürzer."))
    assert (kernel.ok("%agent retry in German", "german").run.summary, "in German" in model.prompt()) == (
        "Kürzer.",
        True,
    )
    assert "Turn into cells" in kernel.execute("%agent insert").error


def test_a_name_in_the_models_words_grants_nothing_and_no_variable_is_overwritten(kernel, model):
    kernel.ok("token = 'k3y-zzz-81726'; note = 'mine'; rows = 'mine too'")
    model.says(
        steps("How long is `token`?"),
        steps("Count `orders` as `note`.\n---\nassert note == len(orders)"),
        steps("Count the rows of `orders`, and note them."),
        "rows = note = len(orders)\nrows",
        DONE,
    )
    run = kernel.ok(CELL, "goal").run
    assert "`token` is a variable of your colleague's" in model.prompt(1)
    assert "`note` is a variable of your colleague's" in model.prompt(2)
    assert (run.steps[0].answer.summary, kernel.value("note, rows")) == ("5", "('mine', 'mine too')")

    model.says(steps("How long is the token?"), "len(token)")
    stopped = kernel.execute("%%agent --plan\nMeasure things.", "other")
    assert (stopped.run.stop, "-i token" in stopped.error, len(model.requests)) == ("withheld", True, 2)
    assert "k3y-zzz" not in model.heard


def test_a_stored_step_whose_name_has_become_the_users_goes_back_to_the_planner(kernel, model):
    model.says(steps(SALES), SALES_CODE, DONE)
    kernel.ok(CELL, "goal")
    kernel.restart()
    kernel.ok(f"{SETUP}\nsales = orders.head(1)")
    model.says(steps(_1=SALES.replace("sales", "kept")), SALES_CODE.replace("sales", "kept"), DONE)
    kernel.ok(CELL, "goal")
    assert kernel.value("len(sales), len(kept)") == "(1, 4)"


def test_after_stop_the_steps_that_passed_are_bound_and_the_cell_goes_on(kernel, model):
    slow = held("totals = sales", "pass")
    model.says(steps(SALES, TOTALS, BEST), SALES_CODE, slow)
    model.on_request = lambda: len(model.requests) == 3 and kernel.manager.interrupt_kernel()
    stopped = kernel.execute(CELL, "goal")
    slow.hold.set()
    assert [step.status for step in stopped.run.steps] == ["passed", "interrupted"]
    assert (stopped.run.status, "Run the cell again" in stopped.error) == ("interrupted", True)
    assert kernel.value("len(sales), 'totals' in dir()") == "(4, False)"

    model.says(TOTALS_CODE, BEST_CODE, DONE)
    assert (kernel.ok(CELL, "goal").run.summary, len(model.requests)) == (WRITE_UP, 3)


def test_the_answer_to_a_question_carries_on_from_there(kernel, model):
    model.says(steps(SALES), SALES_CODE, Reply("QUESTION: Best by revenue, or by orders?"))
    assert kernel.execute(CELL, "goal").run.question == "Best by revenue, or by orders?"

    answered = f"{CELL}\nAsked: Best by revenue, or by orders? Answer: revenue"
    model.says(steps(TOTALS), Reply("QUESTION: Gross or `net`?"))
    run = kernel.execute(answered, "goal").run
    assert "Your colleague answered: revenue" in model.prompt(0)
    assert (run.stop, run.question, run.steps[0].sent) == ("question", "Gross or `net`?", [])

    model.says(TOTALS_CODE, DONE)
    run = kernel.ok("%agent retry gross", "retry").run
    assert run.steps[1].task.endswith("\nAsked: Gross or net? Answer: gross")
    model.says()
    assert kernel.ok(answered, "goal").run.calls == 0, "so that Run All gets past it"


def test_a_steps_question_can_be_answered_in_a_new_kernel(kernel, model):
    model.says(steps(SALES), Reply("QUESTION: Is zero a sale?"))
    kernel.execute(CELL, "goal")
    kernel.restart()
    kernel.ok(SETUP)
    model.says(SALES_CODE, DONE)
    assert kernel.ok(f"{CELL}\nNo.", "goal").run.steps[0].task.endswith("Is zero a sale? Answer: No.")


def test_its_steps_replay_as_cells_and_so_does_a_cell_that_leans_on_them(kernel, model):
    Path("my notes.txt").write_text("x")
    below = "%%agent\nAnd the lowest?"
    cells = {
        "goal": CELL.replace("--plan", "--plan --max-steps 5 --timeout 90 --file 'my notes.txt'"),
        "below": below,
    }
    model.says(*whole_plan()[:3], "highest = totals.idxmax()\nhighest", DONE, "totals.idxmin()")
    turned = step_cells(kernel.in_lab(cells, "goal").run) | {"below": below}
    assert kernel.in_lab(cells, "below").run.answer.summary == "a"
    assert "highest = totals" in model.prompt()
    assert next(iter(turned.values())).startswith(
        "%%agent --file 'my notes.txt' --timeout 90  # step 1\nKeep"
    )

    model.says()
    for is_new_kernel in (False, True):
        if is_new_kernel:
            kernel.restart()
            kernel.ok(SETUP)
            turned = {f"pasted-{id}": source for id, source in turned.items()}
        runs = [kernel.in_lab(turned, id).run for id in turned]
        assert [(run.status, run.tests_by, run.calls) for run in runs] == [
            ("passed", by, 0) for by in ("model", "model", "nobody", "nobody")
        ]
        assert kernel.value("'highest' in dir()") == "False", "a plain word is no result of a plan's step"


@pytest.mark.shared_kernel(False)
def test_drift_in_a_step_is_the_plans_and_is_accepted_for_all_steps(kernel, model):
    kernel.ok("orders = pd.concat([orders] * 40, ignore_index=True)")
    model.says(steps(SALES, TOTALS, "Sum `sales`."), SALES_CODE, TOTALS_CODE, "sales.amount.sum()", DONE)
    kernel.ok(CELL, "goal")
    kernel.ok("orders = orders.head(10)")
    drifts = [each.message[:7] for each in kernel.ok(CELL, "goal").run.warnings if each.kind == "drift"]
    assert drifts == ["Step 1:", "Step 2:"], "step 3 would repeat step 2"
    kernel.ok("%agent accept")
    assert kernel.ok(CELL, "goal").run.warnings == []


def test_without_the_flag_there_is_no_plan_but_the_model_may_ask_for_one(kernel, model):
    model.says(Reply("NEEDS A PLAN: each step depends on the last."))
    run = kernel.ok(f"%%agent\n{GOAL}", "goal").run
    assert (run.stop, run.summary, run.steps) == ("needs-plan", "each step depends on the last.", [])
    for flag in ("-o x", "--insert", "--no-tests", "--produce json"):
        assert "does not go with `--plan`" in kernel.execute(f"%%agent --plan {flag}\n{GOAL}").error
    assert len(model.requests) == 1


@pytest.mark.parametrize(("column", "images"), [("name", 1), ("password", 0)])
def test_the_planner_is_shown_no_figure_of_a_secret_that_only_a_steps_code_read(
    kernel, model, column, images
):
    kernel.ok(f"users = pd.DataFrame({{'{column}': ['ann', 'bob']}})")
    model.says(steps("Plot who uses it."), "users.value_counts().plot.bar()", DONE)
    run = kernel.ok(CELL, "goal").run
    assert (len(run.steps[0].best.figures), str(model.requests[-1]).count("data:image/png")) == (1, images)
