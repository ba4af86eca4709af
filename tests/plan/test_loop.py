"""A goal becomes steps, each an ordinary run, and a write-up of their results."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import agentnb
from agentnb import AgentError
from agentnb.record import from_json, to_json
from agentnb.render.plan import caveats
from tests.database_servers import PASSWORD
from tests.notebooks import files_in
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
from tests.scripted import Reply

DONE = Reply(WRITE_UP)


def orders():
    exec(SETUP, made := {})
    return made["orders"]


def plan(model, *replies, goal=GOAL, inputs=None, **options):
    model.says(*replies)
    inputs = {"orders": orders()} if inputs is None else inputs
    return agentnb.solve(goal, inputs=inputs, plan=True, **{"audit": False} | options)


def last_said(model, call=-1):
    return model.requests[call]["messages"][-1]["content"]


def test_each_step_is_a_run_and_the_planner_writes_up_what_it_saw(model):
    run = plan(model, Reply("```python\n# look\nint(orders.amount.min())\n```"), *whole_plan())
    assert (run.status, run.summary, run.looks[0].output.strip()) == ("passed", WRITE_UP, "-3")
    assert [(step.status, step.tests_by) for step in run.steps] == [
        ("passed", by) for by in ("model", "model", "nobody")
    ]
    assert (list(run.outputs), run.outputs["totals"].to_dict()) == (
        ["sales", "totals"],
        {"a": 3, "b": 4, "c": 5},
    )
    assert run.steps[2].value == "c"
    assert "The answer: c" in last_said(model)
    assert "c | 5" in last_said(model)
    assert run.calls == len(model.requests) + len(model.reviews)
    assert run.tokens > sum(step.tokens for step in run.steps) > 0
    assert from_json(json.loads(json.dumps(to_json(run)))).steps[1].sent == run.steps[1].sent


def test_the_planner_sees_no_code_and_a_step_sees_neither_the_goal_nor_other_steps(model):
    plan(model, *whole_plan())
    assert "groupby" not in model.prompt(-1)
    assert not any(text in model.prompt(2) for text in (GOAL, SALES_CODE, BEST))


def test_it_replays_with_no_model_and_has_its_write_up_only_for_the_same_results(model):
    plan(model, *whole_plan())
    stored = {path: text for path, text in files_in(".agentnb").items() if path.parent.name != "words"}
    assert not any(b"does best (step 3)" in text for text in stored.values())
    again = plan(model, offline=True)
    assert (again.status, again.calls, again.summary) == ("passed", 0, WRITE_UP)

    changed = {"orders": orders().assign(amount=[9, 2, -3, 4, 5])}
    later = plan(model, inputs=changed)
    assert (later.status, later.calls, later.summary, later.steps[2].value) == ("passed", 0, "", "a")
    assert plan(model, Reply("Shop a."), inputs=changed, write_up=True).calls == 1
    assert "The answer: a" in model.prompt()
    assert plan(model, inputs=changed, write_up=True).summary == "Shop a."
    assert stored.items() <= files_in(".agentnb").items()


def test_after_the_data_has_changed_only_the_step_that_fails_is_repaired(model):
    plan(model, steps(SALES, TOTALS), "sales = orders[orders.amount != -3]", TOTALS_CODE, DONE)
    run = plan(model, SALES_CODE, inputs={"orders": orders().assign(amount=[1, 2, -7, 4, 5])})
    assert (run.status, len(model.requests), [bool(step.sent) for step in run.steps]) == (
        "passed",
        1,
        [True, False],
    )
    assert [warning.kind for warning in run.warnings] == ["repaired"]


def test_the_planner_adds_steps_once_it_has_seen_results_and_can_look_at_those(model):
    look = Reply("```python\n# look\nlen(sales) * 111\n```")
    run = plan(model, steps(SALES), SALES_CODE, look, steps(TOTALS), TOTALS_CODE, DONE)
    assert (run.status, len(run.steps), run.replaced) == ("passed", 2, [])
    assert "444" in last_said(model, 3)
    assert "`sales`: pandas" not in last_said(model), "it has seen that result"


@pytest.mark.parametrize("numbered", [True, False])
def test_a_step_that_fails_goes_back_and_the_change_to_its_tests_is_kept(model, numbered):
    wrong = SALES.replace("sales.amount.min() > 0", "len(sales) == 99").replace("Keep", "Take")
    mended = steps(_1=SALES) if numbered else steps(SALES)
    run = plan(model, steps(wrong, TOTALS), SALES_CODE, mended, SALES_CODE, TOTALS_CODE, DONE, max_iters=1)
    assert "Step 1, failed" in last_said(model, 2)
    assert "== 99" in last_said(model, 2)
    assert (run.status, len(run.steps), [old.status for old in run.replaced]) == ("passed", 2, ["failed"])
    for each in (run, plan(model)):
        assert "== 99" in each.plan.steps[0].first_tests
        assert any("tests of step 1" in caveat for caveat in caveats(each))


def test_tests_that_are_broken_or_disputed_go_back_to_the_planner(model):
    broken = SALES.replace("---\n", "---\nwanted = orders['price']\n")
    objection = Reply("CONTRADICTION: no rows could meet both")
    replies = (
        steps(broken),
        SALES_CODE,
        steps(f"{SALES}\nassert sales.empty"),
        objection,
        steps(SALES),
        SALES_CODE,
        DONE,
    )
    run = plan(model, *replies)
    assert (run.status, [old.stop for old in run.replaced]) == ("passed", ["bad-step", "contradiction"])
    assert "price" in last_said(model, 2)
    assert "no rows could meet both" in last_said(model, 4)


def test_a_new_version_of_a_step_that_passed_is_followed_by_the_steps_after_it(model):
    recent = "Keep the rows of `orders` from 2021, as `sales`.\n---\nassert set(sales.year) == {2021}"
    replies = *whole_plan()[:-1], steps(_1=recent), "sales = orders[orders.year == 2021]", DONE
    run = plan(model, *replies)
    assert run.outputs["totals"].to_dict() == {"a": 2, "b": 4, "c": 5}
    assert (len(model.requests), [bool(step.sent) for step in run.steps]) == (7, [True, False, False])
    assert run.calls == len(model.requests) + len(model.reviews)
    assert "a | 2" in last_said(model)


def test_a_step_that_failed_is_never_reported_as_done(model):
    run = plan(model, steps(SALES, TOTALS), SALES_CODE, "totals = 0", Reply("All done!"), max_iters=1)
    assert (run.status, run.stop, run.reason) == ("failed", "step-failed", "step 2 of 2 failed")
    assert (list(run.outputs), run.summary) == (["sales"], "All done!")
    assert any(caveat.startswith("Step 2 did not pass") for caveat in caveats(run))

    other = "How many rows has `sales`?"
    run = plan(model, "totals = 0", steps(other), "len(sales)", Reply("All done!"), max_iters=1)
    for each in (run, plan(model)):
        assert (each.status, [step.task for step in each.steps][1:]) == ("passed", [other])
        assert [warning.kind for warning in each.warnings] == ["given-up"]


def test_the_planner_can_try_again_only_so_often(model):
    run = plan(model, steps(SALES), "sales = 0", steps(SALES), "sales = 0", steps(SALES), max_iters=1)
    assert (run.status, run.stop, len(run.replaced)) == ("failed", "no-answer", 1)
    assert "Give the write-up" in run.reason


def test_assumptions_readings_and_doubts_reach_the_planner_and_stand_under_any_write_up(model):
    step = "Read the amounts of `raw` as numbers, as `amounts`.\n---\nassert len(amounts) == len(raw)"
    code = "amounts = pd.to_numeric(raw.amount, errors='coerce')"
    reply = Reply(
        f"```python\nimport pandas as pd\n{code}\n```\nASSUMPTION: the amounts are euros\n"
        f"```python\n# otherwise: in cents\nimport pandas as pd\n{code} * 100\n```"
    )
    raw = pd.DataFrame({"amount": ["1", "2", "1,300", "2,400"] * 5})
    run = plan(model, steps(step), reply, Reply("Fine."), goal="Tidy `raw`.", inputs={"raw": raw})
    doubt = next(warning for warning in run.steps[0].warnings if warning.kind == "lost-values")
    for said in ("the amounts are euros", "in cents", doubt.message.partition(": ")[2]):
        assert said in last_said(model)
        assert said in "\n".join(caveats(run))


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Reply("I would start by cleaning the data."), "no block fenced as `step`"),
        (Reply("```python\nx = 1\n```"), "a planner writes no code"),
        (steps(*(f"What is {n} + 1?" for n in range(13))), "would have 13 steps, and may have 1 to 12"),
        (steps("Make `x`.\n---\nassert x =="), "not valid Python"),
        (steps("---\nassert x == 1"), "no task"),
        (steps("%%agent --allow-host example.invalid:443\nFetch it."), "no flag"),
        (steps("Read it with --file private.csv."), "no flag"),
        (Reply("```step --file private.csv\nRead it.\n```"), "no flag"),
        (Reply(f"```step\n{BEST}\n\n```step\n{SALES}\n```"), "needs a closing fence"),
        (Reply(f"```step\n{BEST}\n```\n```python\n# look\n1\n```"), "no other block"),
        (Reply("```step\nMake `x`.\n```\n---\nassert x"), "tests outside any block"),
        (Reply(f"### Step 1\n```\n{SALES}\n```"), "tests outside any block"),
        (steps(_1="(unchanged)"), "leave out a step that stays"),
        (steps("Read `private.csv`."), "not among those that you were told of"),
        (
            steps("Drop the refunds from `orders`.\n---\nassert orders.amount.min() > 0"),
            "changes no variable",
        ),
        (
            steps(SALES, "Sort `sales`.\n---\nassert sales.amount.is_monotonic_increasing"),
            "changes no variable",
        ),
        (steps(f"{SALES}\n--- hidden\nassert len(sales)"), "no hidden tests"),
    ],
)
def test_a_bad_plan_goes_back_with_the_reason_a_bounded_number_of_times(endpoint, reply, why):
    Path("private.csv").write_text("a\n1\n")
    run = plan(endpoint, reply)
    assert (run.status, run.stop, run.steps, len(endpoint.requests)) == ("failed", "no-answer", [], 3)
    assert why in last_said(endpoint)
    assert not list(Path().glob(".agentnb/*.json"))


@pytest.mark.parametrize(
    ("options", "why"),
    [({"tests": "assert x"}, "%%check"), ({"outputs": "x"}, "Remove `outputs`"), ({"sample": 2}, "sample")],
)
def test_what_does_not_go_with_a_plan_is_refused_before_any_call(endpoint, options, why):
    with pytest.raises(AgentError, match=why):
        plan(endpoint, **options)
    assert not endpoint.requests


def test_an_untested_step_that_only_changes_a_variable_goes_back_to_the_planner(model):
    first, again = steps("把第一行存为`orders`。"), steps(_1="最大的`orders`金额是多少")
    run = plan(model, first, "orders = orders.head(1)", again, "len(orders)", DONE, review="never")
    assert "`orders` exists, and a step changes no variable" in last_said(model, 2)
    assert (run.status, run.steps[0].value) == ("passed", len(orders()))


def test_a_reply_may_not_take_away_a_result_that_a_later_step_needs(model):
    run = plan(model, *whole_plan()[:-1], steps(_1=""), DONE)
    assert "it needs `sales`, which no step before it would make" in last_said(model)
    assert (run.status, len(run.steps)) == ("passed", 3)


@pytest.mark.parametrize("end", ["budget", "endpoint"])
def test_when_the_budget_or_the_endpoint_gives_out_the_next_run_goes_on(model, end):
    first, code = steps(SALES, TOTALS), Reply(f"```python\n{SALES_CODE}\n```", usage=(3000, 10))
    if end == "budget":
        first.usage = (3000, 10)  # neither would spend it alone
        run = plan(model, first, code, token_budget=6100, review="never")
        assert (run.status, run.stop, list(run.outputs)) == ("failed", "token_budget", ["sales"])
    else:
        with pytest.raises(AgentError, match="gone"):
            plan(model, first, code, Reply(status=400, body={"message": "gone"}))
    assert plan(model, offline=True).stop == "offline"
    run = plan(model, TOTALS_CODE, DONE)
    assert (run.status, len(model.requests), run.steps[0].sent) == ("passed", 2, [])
    assert TOTALS.partition("\n")[0] in model.prompt()
    assert len(list(Path().glob(".agentnb/find-*.json"))) == 1


def test_only_a_step_that_names_the_path_writes_and_a_new_plan_may_replace_its_file(model):
    Path("in.csv").write_text("n\n1\n2\n")
    load = "Leave out nothing of in.csv, as `rows`.\n---\nassert len(rows) == len(pd.read_csv('in.csv'))"
    save = "Save `rows` as out/rows.csv.\n---\nassert len(pd.read_csv('out/rows.csv')) == len(rows)"
    for words, index in (("Save", False), ("Write", True)):
        replies = "rows = pd.read_csv('in.csv')", f"rows.to_csv('out/rows.csv', index={index})", DONE
        grants = {"files": "in.csv", "write": "out/", "replay": False}
        run = plan(
            model, steps(load, save.replace("Save", words)), *replies, goal="Copy it.", inputs={}, **grants
        )
        assert (run.status, run.written, run.warnings) == ("passed", ["out/rows.csv"], [])
    assert Path("out/rows.csv").read_text() == ",n\n0,1\n1,2\n"


def test_a_step_is_shown_the_files_only_if_it_may_be_about_them(model):
    Path("shops.csv").write_text("shop,town\na,Ayr\n")
    plan(
        model,
        steps(SALES, "Which towns in shops.csv have `sales`?"),
        SALES_CODE,
        "0",
        DONE,
        files="shops.csv",
    )
    assert [("shops.csv" in model.prompt(n), "Ayr" in model.prompt(n)) for n in (1, 2)] == [
        (True, False),
        (True, True),
    ]


def test_the_planner_is_told_what_the_tests_would_miss(model):
    plan(model, steps(SALES), SALES_CODE, DONE, audit=True)
    assert "would not notice `shop`" in last_said(model)


def test_a_small_result_is_shown_whole_since_the_write_up_may_quote_any_row(model):
    run = plan(model, steps(SALES), SALES_CODE, DONE, inputs={"orders": pd.concat([orders()] * 3)})
    assert len(run.steps[0].previews[0].rows) == 1 + 12


@pytest.mark.parametrize("damage", [("assert len(sales) ==", "assert =="), ('"plan": {', '"other": {')])
def test_a_damaged_plan_is_named_and_made_again_with_its_steps_code(model, damage):
    plan(model, steps(SALES), SALES_CODE, DONE)
    (path,) = Path().glob(".agentnb/find-*.json")
    path.write_text(path.read_text().replace(*damage))
    run = plan(model, steps(SALES), DONE)
    assert (run.status, run.steps[0].sent) == ("passed", [])
    assert path.name in run.warnings[0].message


def test_steps_and_write_ups_are_read_as_models_write_them(model):
    task = "Keep the rows of `orders` that meet\n```\namount > 0\n```\nas `sales`."
    first = Reply(
        f"1. First\n   ```Step 1: Clean\n{task}\n---\n```python\nassert len(sales) == 4\n```\n```\nDone."
    )
    words = "**Question:** which shop does best?\n**Answer:** c, as seen in\n```python\nsales.head()\n```"
    run = plan(model, first, SALES_CODE, Reply("OK"), Reply(f"Step 2\n```text\n{BEST}\n```"), Reply(words))
    assert [(step.task, step.tests) for step in run.plan.steps] == [(task, "assert len(sales) == 4")]
    assert (run.status, run.summary) == ("passed", words)


def test_another_path_in_a_variable_replays_every_step(model):
    for month, n in (("jan", 1), ("feb", 2)):
        Path(f"{month}.csv").write_text(f"n\n{n}\n{n}\n")
    load = "Load the file at `path`, as `rows`.\n---\nassert len(rows) == len(pd.read_csv(path))"
    replies = steps(load, "Sum n in `rows`."), "rows = pd.read_csv(path)", "int(rows.n.sum())", DONE
    plan(model, *replies, goal="Total it.", inputs={"path": "jan.csv"}, files="{path}")
    run = plan(model, goal="Total it.", inputs={"path": "feb.csv"}, files="{path}", offline=True)
    assert (run.status, run.steps[1].value, run.steps[1].notes) == ("passed", 4, [])


def test_a_run_on_bad_data_leaves_a_finished_plan_finished(model):
    plan(model, steps(SALES), SALES_CODE, DONE)
    replies = "sales = 0", steps(SALES), "sales = 0", Reply("There are no sales.")
    assert (
        plan(model, *replies, inputs={"orders": orders().assign(amount=-1)}, max_iters=1).stop
        == "step-failed"
    )
    assert plan(model, offline=True).summary == WRITE_UP


def test_words_added_to_a_goal_steer_its_plan_where_no_cell_id_says_that_it_is_the_same(model):
    plan(model, steps(SALES), SALES_CODE, DONE)
    plan(model, steps(TOTALS), TOTALS_CODE, DONE, goal=f"{GOAL} Total them.")
    run = plan(model, Reply("OK"), DONE, goal=f"{GOAL}\nBe brief.")
    assert ([step.sent for step in run.steps], f"used to read: {GOAL}\n" in model.prompt(0)) == ([[]], True)


def test_a_goal_whose_steps_write_nothing_says_so(model):
    run = plan(model, steps(SALES), SALES_CODE, DONE, write="out/")
    assert [warning.message for warning in run.warnings] == ["No step wrote to out/."]
    total = "Total the amounts in `orders`, as `total`.\n---\nassert total == orders.amount.sum()"
    run = plan(
        model, steps(total), "total = int(orders.amount.sum())", DONE, goal="Sum.", write="out/", strict=True
    )
    assert (run.stop, [step.status for step in run.steps]) == ("strict", ["passed"])


def test_where_repair_is_off_the_planner_cannot_change_the_tests_of_a_finished_plan(model):
    plan(model, steps(SALES.replace("---\n", "---\nyears = orders['year']\n")), SALES_CODE, DONE)
    run = plan(model, inputs={"orders": orders().drop(columns="year")}, repair=False)
    assert (run.stop, model.requests) == ("no-repair", [])
    (step,) = plan(model, strict=True, repair=False).steps
    assert (step.stop, model.requests) == ("strict", [])


def test_a_fitted_model_is_passed_on_and_its_write_up_replays(model):
    fit = (
        "Fit amount on year in `orders`, as `fitted`.\n---\nassert len(fitted.predict(orders[['year']])) == 5"
    )
    code = "from sklearn.linear_model import Ridge\nfitted = Ridge().fit(orders[['year']], orders.amount)"
    code += "\nboth = {'model': fitted, 'rows': len(orders)}"
    run = plan(
        model, steps(f"{fit} == both['rows']", "Does `fitted` rise?"), code, "bool(fitted.coef_[0] > 0)", DONE
    )
    assert (run.status, run.steps[1].value) == ("passed", True)
    assert plan(model).summary == WRITE_UP


def test_under_share_schema_the_planner_is_shown_no_value(model):
    named = {"orders": orders().replace({"shop": {"c": "Zanzibar"}, "amount": {5: 987654}})}
    step_code = f"{TOTALS_CODE}\nprint(totals)\nopen(f'out/{{totals.idxmax()}}.txt', 'w').close()"
    run = plan(
        model,
        steps(SALES, f"Write under out/. {TOTALS}", BEST),
        SALES_CODE,
        step_code,
        BEST_CODE,
        DONE,
        inputs=named,
        share="schema",
        write="out/",
    )
    assert (run.status, run.steps[2].value) == ("passed", "Zanzibar")
    assert "of 4 rows" in last_said(model)
    assert not any(value in model.heard for value in ("Zanzibar", "987654"))


def test_a_secret_in_a_result_is_masked_for_the_planner_and_keeps_a_plan_out_of_the_store(model):
    Path("users.csv").write_text("name,password\nann,tr0ub4dor&3x\nbob,c0rrect-h0rse9\n")
    load = "Load users.csv as `users`, with plain column names.\n---\nassert len(users) == 2"
    code = "users = pd.read_csv('users.csv').set_axis(['a', 'b'], axis=1)"
    look = Reply("```python\n# look\nusers.b.tolist()\n```")
    run = plan(model, steps(load), code, look, DONE, goal="Who uses it?", inputs={}, files="users.csv")
    assert (run.status, "ann" in model.prompt(), "tr0ub4dor" in model.heard) == ("passed", True, False)

    run = plan(
        model, steps("Is 1 odd?"), "True", DONE, goal="Try tr0ub4dor&3x.", inputs={}, files="users.csv"
    )
    assert "store" in [warning.kind for warning in run.warnings]
    assert not any(b"tr0ub4dor" in text for text in files_in(".agentnb").values())


def test_a_planner_whose_context_is_full_goes_on_from_the_plan_and_its_results(model):
    look = Reply("```python\n# look\nprint(*range(2000), sep='\\n')\n```")
    full = Reply(status=400, body={"message": "too long", "code": "context_length_exceeded"})
    run = plan(model, look, *whole_plan()[:-1], full, DONE)
    assert (run.status, run.summary) == ("passed", WRITE_UP)
    assert len(model.prompt()) < len(model.prompt(-2))
    assert all(text in model.prompt() for text in (GOAL, TOTALS, "The answer: c"))


def test_the_planner_and_a_step_that_names_it_can_query_a_live_database(model, postgres):
    engine = postgres.engine()
    orders().to_sql("orders", engine, index=False)
    query = "int(pd.read_sql('SELECT sum(amount) * 111 FROM orders', engine).iloc[0, 0])"
    replies = Reply(f"```python\n# look\n{query}\n```"), steps("What is the total?"), query
    mended = steps(_1="What is the total in `engine`?"), query, DONE
    run = plan(model, *replies, *mended, goal="Sum up `engine`.", inputs={"engine": engine})
    assert ("999" in last_said(model, 1), "its task must name" in last_said(model, 3)) == (True, True)
    assert (run.status, run.steps[0].value, PASSWORD in model.heard) == ("passed", 999, False)


@pytest.mark.parametrize(
    ("columns", "options", "images"),
    [
        ({}, {}, 1),
        ({}, {"review": "never"}, 1),
        ({}, {"share": "schema"}, 0),
        ({"password": list("abcde")}, {}, 0),
    ],
)
def test_the_planner_is_shown_a_figure_unless_it_may_hold_what_is_withheld(model, columns, options, images):
    replies = steps("Plot the amounts in `orders`."), "orders.amount.plot()", DONE
    run = plan(model, *replies, inputs={"orders": orders().assign(**columns)}, **options)
    assert (len(run.steps[0].best.figures), str(model.requests[-1]).count("data:image/png")) == (1, images)


@pytest.mark.parametrize(("column", "images"), [("name", 2), ("password", 0)])
def test_the_planner_is_shown_no_figure_of_a_secret_that_a_step_fetched(model, postgres, column, images):
    postgres.run("CREATE TABLE users AS SELECT 'ann' AS name, 'tr0ub4dor&3x' AS password")
    fetch = f"rows = pd.read_sql('SELECT {column} FROM users', db).set_axis(['x'], axis=1)"
    draw = "rows.x.value_counts().plot.bar()"
    planned = steps(
        "Fetch and plot the users in `db`, as `rows`.\n---\nassert len(rows) == 1", "Plot `rows`."
    )
    replies = planned, f"{fetch}\n{draw}", draw, DONE
    run = plan(model, *replies, goal="Who uses `db`?", inputs={"db": postgres.engine()})
    assert [len(step.best.figures) for step in run.steps] == [1, 1]
    assert str(model.requests[-1]).count("data:image/png") == images
    assert ("data:image/png" in str(model.reviews), "tr0ub4dor" in model.heard) == (bool(images), False)


def test_the_planner_is_shown_no_figure_of_a_secret_that_an_earlier_step_renamed(model):
    users = pl.LazyFrame({"password": [f"word{n}x" for n in range(500)]})
    planned = steps("Keep the last of `users`, as `rows`.\n---\nassert len(rows) == 3", "Plot `rows`.")
    codes = (
        "rows = users.tail(3).collect().to_pandas().set_axis(['x'], axis=1)",
        "rows.x.value_counts().plot.bar()",
    )
    run = plan(model, planned, *codes, DONE, goal="Who are `users`?", inputs={"users": users})
    assert (len(run.steps[1].best.figures), "word499x" in model.heard) == (1, False)
    assert "data:image/png" not in str(model.requests) + str(model.reviews)
