import json
from itertools import pairwise

import pytest

import agentnb
from agentnb import AgentError
from agentnb.record import Usage, from_json, to_json
from tests.scripted import Reply, code

TASK, RIGHT = "Add up `numbers` as `total`.", "total = sum(numbers)"
TOO_LONG = Reply(status=400, body={"code": "context_length_exceeded", "message": "maximum context length"})


def solve(tests="assert total == 6", **settings):
    return agentnb.solve(TASK, tests, {"numbers": [1, 2, 3]}, **{"audit": False, **settings})


def grows(run):
    return [after[: len(before)] == before for before, after in pairwise(run.sent)]


def size(call):
    return sum(len(message.content) for message in call)


def long_look(n):
    return f"# look\nfor line in range(150):\n    print({n}, line, 'x' * 50)"


def test_each_call_is_the_last_with_the_reply_and_what_came_of_it(model):
    first = Reply("I will try this.\n```python\ntotal = 1\n```")
    model.says("# look\nnumbers", first, Reply("Hmm."), "total = 1 / 0", "# look\nlen(numbers)", RIGHT)
    run = solve(review="always")
    assert grows(run) == [True] * 6
    assert [len(call) for call in run.sent] == [2, 4, 6, 8, 10, 12, 14]
    assert run.sent[2][-2].content == first.text


def test_thoughts_are_not_sent_back(model):
    model.says(Reply("<think>Perhaps one.</think>\n```python\ntotal = 1\n```"), RIGHT)
    solve()
    assert "Perhaps" not in model.prompt(1)


def test_the_saved_record_holds_each_message_once(model):
    model.says(*(f"# look\nprint('seen', {n})" for n in range(6)), RIGHT)
    run = solve()
    saved = json.loads(json.dumps(to_json(run)))
    assert (sum(map(len, saved["sent"])), len(saved["sent"])) == (len(run.sent[-1]), 7)
    assert from_json(saved).sent == run.sent


def test_the_same_failure_twice_starts_again_from_an_account(model):
    model.says("# look\nprint('seen', max(numbers))", "total = 1", "total = 2 - 1", "total = 2", RIGHT)
    run = solve()
    assert grows(run) == [True, True, False, True]
    assert [text in model.prompt(3) for text in ("seen 3", "assert 1 == 6", "2 - 1")] == [True, True, False]


def test_an_account_keeps_code_that_once_passed(model):
    model.says(f"{RIGHT}  # our rule", "total = 2 * 3", "total = 7")
    solve()
    run = solve("assert total == 7")
    assert (run.status, grows(run), "# our rule" in model.prompt(2)) == ("passed", [False], True)


def test_a_full_context_goes_on_from_a_shorter_account(model):
    model.says(*map(long_look, range(3)), TOO_LONG, *map(long_look, range(3, 9)), RIGHT)
    run = solve()
    limit = size(run.sent[3])
    assert (run.status, len(run.notes), "context" in run.notes[0]) == ("passed", 1, True)
    assert max(map(size, run.sent[4:])) < limit
    assert all(TASK in call[1].content for call in run.sent)


def test_a_reply_to_a_prompt_that_was_cut_in_silence_is_not_used(model):
    model.says(*map(long_look, range(2)), Reply(code("total = 6").text, usage=(900, 5)), RIGHT)
    run = solve()
    assert ([attempt.code for attempt in run.attempts], len(run.notes)) == ([RIGHT], 1)


def test_a_context_that_nothing_fits_ends_with_the_best_attempt(model):
    model.says("total = 5", TOO_LONG)
    run = solve()
    assert (run.stop, run.code, "\n" in run.reason) == ("context", "total = 5", False)


def test_a_context_that_the_task_does_not_fit_is_an_error(model):
    model.says(TOO_LONG)
    with pytest.raises(AgentError, match="context"):
        solve()


def test_tokens_add_up_over_the_calls(model):
    model.says(Reply("total = 1", usage=(900, 50)), Reply(RIGHT, usage=(1100, 20)))
    run = solve()
    assert (run.usage, run.tokens) == (Usage(input=2000, output=70), 2070)


def test_a_look_gets_imports_but_not_over_a_name_that_an_earlier_look_set(model):
    model.says("# look\nre = int(np.sum(numbers))\nre", "# look\nre", RIGHT)
    first, second = solve().looks
    assert (first.output, second.code) == ("6\n", "# look\nre")
