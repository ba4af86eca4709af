"""Checks that the model writes after a pass, with no sight of the code or its result."""

import socket
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import agentnb
from agentnb.agent.suggester import form_of
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

SALES = pd.DataFrame({"city": list("aabc"), "price": [1.0, 2.0, 4.0, 8.0]})
RIGHT = "by_city = sales.groupby('city', as_index=False)\ntotals = by_city.price.sum()"
WRONG = "by_city = sales.groupby('city', as_index=False)\ntotals = by_city.price.agg(lambda p: p.sum() * 617)"
TOTAL = (
    "# only if every sale counts\nexpected = sales.price.sum()\nassert totals.price.sum() == approx(expected)"
)
ROWS = "# only if each city has a row\nassert len(totals) == sales.city.nunique()"
CRASH = "# only if it is called amount\nassert totals.amount.sum() > 0"


def checks(*sources):
    return Reply("\n\n".join(f"```python\n{source}\n```" for source in sources))


def solve(tests="assert len(totals) == 3", task="Total `sales` by city.", sales=SALES, **settings):
    settings = {"suggest": True, "audit": False, "review": "never"} | settings
    return agentnb.solve(task, tests, {"sales": sales}, **settings)


def offered(run):
    return [suggestion.check for suggestion in run.suggested]


def test_a_check_is_offered_if_it_passes_and_catches_what_the_tests_miss(model):
    model.says(RIGHT, checks(ROWS, TOTAL))
    run = solve(audit=True)
    assert (offered(run), len(run.sent)) == ([TOTAL], 2)
    assert run.notes == ["1 suggested check passed, and no more damage was caught."]
    after = solve(f"assert len(totals) == 3\n{TOTAL}", audit=True)
    assert (after.strength.caught - run.strength.caught, after.suggested) == (run.suggested[0].catches, [])


def test_a_check_that_fails_is_a_disagreement_and_the_model_never_sees_the_code_or_a_value(model):
    look = "# look\nprint(sales.price.sum() * 1000)\ntotals"
    model.says(WRONG, look, checks(TOTAL, CRASH), checks(ROWS))
    run = solve()
    (doubt,) = run.warnings
    assert (run.status, doubt.kind, doubt.checks) == ("passed", "disagreement", [TOTAL])
    assert all(part in doubt.message for part in ("only if every sale counts", "9255.0", "15.0"))
    assert list(run.outputs["totals"].price) == [1851, 2468, 4936]
    told = model.prompt()
    assert all(part in told for part in ("15000", "NameError", "column 'price': float64", "'amount'"))
    assert not any(part in told for part in ("by_city", "617", "1851", "9255"))


@pytest.mark.parametrize(
    ("check", "why"),
    [
        (CRASH, "AttributeError"),
        ("# only if\nassert (totals", "not valid Python"),
        ("assert len(totals) == 9", "no comment"),
        ("# only if there are nine\nassert len(sales) == 9", "nothing of a result"),
        ("# only if cities differ\nassert sales.city.is_unique\nassert len(totals) == 4", "assert False"),
        ("# only if\nsales = sales.head(1)\nassert len(totals) == len(sales)", "the name `sales`"),
        ("# only if\ntotals['price'] = 0\nassert len(totals) == 3", "changes `totals`"),
        ("# only if\nimport os\nos._exit(0)\nassert len(totals)", "While the tests ran"),
    ],
)
def test_the_models_own_mistake_is_no_disagreement_and_may_be_mended_once(check, why, model):
    model.says(RIGHT, checks(check), checks(TOTAL, CRASH + " + 1"))
    run = solve()
    assert (run.warnings, offered(run), len(model.requests)) == ([], [TOTAL], 3)
    assert why in model.requests[-1]["messages"][-1]["content"]
    assert run.notes == ["1 suggested check could not be run, which says nothing of the result."]
    assert list(run.outputs["totals"].price) == [3, 4, 8]


def test_the_answer_to_a_question_is_checked_against_the_input_as_it_was(model):
    top, low = (f"# only if it is the {end}\nassert answer == sales.price.{end}()" for end in ("max", "min"))
    model.says("top = sales.price.max()\nsales['price'] = 0.0\ntop", checks(top, low))
    run = solve("", "What is the highest price in `sales`?")
    assert (run.value, offered(run), run.warnings[-1].checks) == (8, [top], [low])
    assert "`answer`: float" in model.prompt()


def test_a_change_in_place_is_checked_against_before(model):
    check = "# only if all prices double\nassert sales.price.sum() == 2 * before.sales.price.sum()"
    model.says("sales['price'] *= 2", checks(check))
    run = solve("assert len(sales) == 4", "Double the prices in `sales`.", outputs="sales")
    assert (offered(run), "`before.sales`" in model.prompt()) == ([check], True)


def test_a_function_is_checked_and_its_source_is_not_sent(model):
    check = "# only if it rounds up\nassert half(3) == 2"
    model.says("def half(n):\n    'Floors it.'\n    return n // 2", checks(check))
    run = solve("assert half(4) == 2", "Write `half`.")
    assert ([warning.checks for warning in run.warnings], "Floors" in model.prompt()) == ([[check]], False)


def test_a_check_cannot_read_hidden_tests_and_is_not_offered_for_what_they_catch(model):
    nosy = "# only if\nimport linecache\nassert len(totals) and str(7 * 1111) not in str(linecache.cache)"
    model.says(RIGHT, checks(TOTAL, nosy))
    run = solve(hidden="assert totals.price.sum() == 15 != 7777")
    assert (run.warnings, run.suggested, "7777" in model.heard) == ([], [], False)


def test_under_schema_no_value_is_sent_as_a_label_a_look_or_an_error(model):
    sales = SALES.assign(city=["Oslo", "Oslo", "Lima", "Pune"])
    code = "totals = sales.pivot_table('price', columns='city').assign(known=1)"
    crash = checks("# only if\nassert float(totals.columns[0])")
    model.says(code, "# look\nprint(sales)", crash, Reply("NO CHECKS"))
    run = solve("assert len(totals) == 1", sales=sales, share="schema")
    assert (run.suggested, len(model.requests), "column 'known'" in model.prompt()) == ([], 4, True)
    assert not any(city in model.heard for city in sales.city)


def test_a_check_does_not_reach_a_granted_host(model):
    with socket.create_server(("127.0.0.1", 0)) as server:
        host = f"127.0.0.1:{server.getsockname()[1]}"
        call = f"import urllib.request\nurllib.request.urlopen('http://{host}', timeout=1)"
        model.says(RIGHT, f"# look\n{call}", checks(TOTAL, f"{ROWS}\n{call}"), Reply("NO CHECKS"))
        assert offered(solve(allow_hosts=host)) == [TOTAL]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_replay_runs_the_same_checks_on_todays_data_with_no_model(model):
    model.says("totals = sales[sales.price > 0].groupby('city', as_index=False).price.sum()", checks(TOTAL))
    solve()
    model.says()
    assert offered(solve()) == offered(solve(offline=True)) == [TOTAL]
    refunded = solve(sales=SALES.assign(price=[1.0, -2.0, 4.0, 8.0]))
    assert ([warning.kind for warning in refunded.warnings], model.requests) == (["disagreement"], [])
    assert Path(".agentnb/suggested/.gitignore").read_text() == "*\n"


def test_a_replay_that_has_no_checks_asks_for_them_unless_it_is_offline(model):
    model.says(RIGHT, checks(TOTAL))
    assert solve(suggest=False).suggested is None
    offline = solve(offline=True)
    assert (offline.status, offline.suggested) == ("passed", None)
    assert "the model is switched off" in offline.notes[0]
    assert (offered(solve()), "by_city" in model.prompt()) == ([TOTAL], False)


def test_a_failed_call_costs_neither_the_pass_nor_a_disagreement(model):
    refusal = Reply(status=401, body={"message": "no"})
    model.says(WRONG, refusal)
    run = solve()
    assert (run.status, run.suggested, run.notes[0][:24]) == ("passed", None, "No checks were suggested")
    model.says(checks(TOTAL, CRASH), refusal)
    run = solve()
    assert (run.status, [warning.checks for warning in run.warnings]) == ("passed", [[TOTAL]])


def test_it_shares_the_runs_budget(model):
    model.says(Reply(f"```python\n{RIGHT}\n```", usage=(4900, 50)), checks(TOTAL))
    run = solve(token_budget=5000)
    assert (run.status, len(model.requests), "token budget" in run.notes[0]) == ("passed", 1, True)


def test_in_a_notebook_no_cell_step_or_variable_shows_the_code_or_its_result(kernel, model):
    kernel.ok("import pandas as pd\nsales = pd.DataFrame({'city': list('aabc'), 'price': [1.0, 2, 4, 8]})")
    model.says("sales.price.max() * 617")
    kernel.ok("%%agent\nWhat is the dearest sale, in yen?", "above")
    cell = "%%agent {}\nNow the totals by city.\n---\nassert len(totals) == 3"
    model.says(WRONG)
    kernel.ok(cell.format(""), "step")
    kernel.ok(f"{WRONG}\ncopy = totals.copy()")
    model.says(
        "# look\nprint(totals)", "# look\nprint(copy)", "# look\nsales.price.sum() * 1000", checks(TOTAL)
    )
    run = kernel.ok(cell.format("--suggest"), "step").run
    assert [warning.checks for warning in run.warnings if not warning.folded] == [[TOTAL]]
    assert all(part in model.prompt() for part in ("dearest sale", "15000"))
    assert not any(part in model.heard for part in ("by_city", "617", "1851", "4936"))


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (SALES.groupby("city").price.sum(), "pandas Series with index 'city': str, values 'price': float64"),
        (pl.DataFrame({"n": [7]}), "polars DataFrame with column 'n': int64"),
        ({"mean": 1.5, 2024: 7}, "dict with key 'mean': float, key 2024: int"),
        (["a", "b"], "list with items: str"),
        (SALES.price.sum(), "float"),
    ],
)
def test_a_result_is_told_by_its_types_and_labels_alone(value, form):
    assert form_of(value, set) == form
