import threading

import pytest

import agentnb
from agentnb import AgentError
from tests.scripted import Reply, code

TASK, TESTS = "Add up `numbers` as `total`.", "assert total == 6"
RIGHT = "total = sum(numbers)"


def solve(tests=TESTS, **settings):
    return agentnb.solve(TASK, tests, {"numbers": [1, 2, 3]}, **{"audit": False, **settings})


def test_real_failures_go_back_until_the_tests_pass(model):
    model.says("def f():\n    return 1 / 0\nprint('so far')\ntotal = f()", "total = max(numbers)", RIGHT)
    run = solve()
    assert (run.status, run.reason, run.outputs, run.code) == (
        "passed",
        "passed 1 check",
        {"total": 6},
        RIGHT,
    )
    assert [attempt.passed for attempt in run.attempts] == [False, False, True]
    assert "line 4: total = f()\nline 2: return 1 / 0\nZeroDivisionError" in model.prompt(1)
    assert "so far" in model.prompt(1)
    assert "assert 3 == 6" in model.prompt(2)


def test_the_record_holds_exactly_what_was_sent(model):
    model.says("total = 1", RIGHT)
    run = solve(guidelines="Prefer plain Python.")
    sent = [[{"role": m.role, "content": m.content} for m in call] for call in run.sent]
    assert sent == [request["messages"] for request in model.requests]
    assert all("Prefer plain Python." in model.prompt(call) for call in range(2))


def test_a_failed_run_offers_its_best_attempt_and_no_outputs(model):
    model.says("total = 'a'", "total = 5", "total = oops")
    run = solve("assert isinstance(total, int)\nassert total == 6", max_iters=3)
    assert (run.status, run.stop, run.code, run.outputs) == ("failed", "max_iters", "total = 5", {})
    assert "3 attempts" in run.reason


def test_the_token_budget_stops_the_run(model):
    model.says(Reply("total = 1", usage=(900, 50)))
    run = solve(token_budget=1000)
    assert (run.stop, len(run.attempts), len(model.requests)) == ("token_budget", 1, 1)


def test_the_deadline_stops_a_model_that_hangs(model):
    hold = threading.Event()
    model.says(Reply(RIGHT, hold=hold))
    run = solve(deadline=1)
    hold.set()
    assert (run.status, run.stop, run.attempts) == ("failed", "deadline", [])


def test_the_deadline_stops_code_that_hangs(model):
    model.says("while True: pass")
    run = solve(deadline=2, timeout=600)
    assert (run.stop, run.code, run.best.passed) == ("deadline", "while True: pass", False)


def test_the_same_code_is_never_run_twice(model):
    model.says("print('ran')\ntotal = 1", "print( 'ran' )  # again\ntotal=1", RIGHT)
    first, again, _ = solve().attempts
    assert (first.output, again.output, again.repeats, again.failures) == ("ran\n", "", 1, first.failures)


def test_a_contradiction_is_offered_after_a_failed_test_and_not_after_a_crash(model):
    model.says("total = 1 / 0", "total = 1", RIGHT)
    solve()
    assert ["CONTRADICTION" in model.prompt(call) for call in (1, 2)] == [False, True]


def test_the_model_may_say_that_the_tests_contradict_the_task(model):
    model.says(RIGHT, Reply("CONTRADICTION: the numbers add up to 6, not 7"))
    run = solve("assert total == 7")
    assert (run.status, run.stop, len(run.attempts)) == ("failed", "contradiction", 1)
    assert run.reason.endswith("the numbers add up to 6, not 7")


def test_a_reply_with_no_code_costs_no_attempt(model):
    model.says(Reply("Which numbers?"), code(RIGHT))
    assert solve(max_iters=1).status == "passed"


def test_code_gets_the_imports_that_it_took_for_granted(model):
    model.says("total = int(np.sum(numbers))")
    assert solve().code == "import numpy as np\n\ntotal = int(np.sum(numbers))"


def test_checks_copied_into_the_code_are_taken_out(model):
    model.says(f"{RIGHT}\nassert total > 0\n{TESTS}")
    assert solve().code == f"{RIGHT}\nassert total > 0"


def test_code_that_reloads_an_input_is_told_that_it_exists(model):
    model.says("numbers = eval(open('numbers.txt').read())\ntotal = sum(numbers)", RIGHT)
    solve()
    assert "`numbers` is already in memory" in model.prompt(1)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"tests": "assert total = 6"}, "Line 1: the tests are not valid Python"),
        ({"tests": "assert numbers"}, "to change `numbers`, add `-o numbers`"),
        ({"tests": ["assert total"]}, "`tests` must be a string"),
        ({"hidden": "assert total == secrt"}, "Only the hidden tests use `secrt`"),
        ({"outputs": ["not a name"]}, "cannot be a variable's name"),
        ({"files": ["absent.csv"]}, "matches no file"),
        ({"max_iter": 2}, "Did you mean `max_iters`"),
    ],
)
def test_a_mistake_is_reported_before_any_model_call(arguments, advice, endpoint):
    with pytest.raises(AgentError, match=advice):
        solve(**arguments)
    assert not endpoint.requests
