"""No route takes a secret to the model or into the store, and no mask comes back in the code."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import agentnb
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

CARD, KEY = "4111111111111111", "sk-" + "Ab3dEf6hIj9kLm2nOp5qRs8t"
USERS = pd.DataFrame({"name": ["Ann", "Bob"], "password": ["canary-one", "canary two " * 8]})


def stored():
    return "".join(str(path) + path.read_text() for path in Path(".agentnb").rglob("*") if path.is_file())


def test_looks_failures_and_a_second_opinion_pass_the_filter_and_the_record_shows_what_was_sent(model):
    model.says(
        "# look\nusers\nusers.password.tolist()", "n = int(users.password[0])", "n = users", "n = len(users)"
    )
    run = agentnb.solve("Count `users`.", "assert n == 2", {"users": USERS}, second_opinion=True, max_iters=6)
    assert run.status == "passed"
    assert ("Ann" in model.heard, "[masked]" in model.heard, "canary" in model.heard + stored()) == (
        True,
        True,
        False,
    )
    sent = [[message.content for message in call] for call in run.sent]
    assert sorted(sent) == sorted([m["content"] for m in request["messages"]] for request in model.requests)


def test_the_user_still_gets_the_values(model):
    model.says("users.password[0]")
    run = agentnb.solve("What is the first one in `users`?", inputs={"users": USERS})
    assert (run.value, run.answer.summary) == ("canary-one", "canary-one")


def test_a_document_is_written_without_them(endpoint):
    endpoint.says(Reply("Ann has [masked]."), Reply("Ann and Bob."))
    inputs = {"users": USERS, "mail": f"Dear Cyd, my card is {CARD}."}
    assert agentnb.produce("Sum up.", lambda text: None, inputs).value == "Ann and Bob."
    assert "Bob,[masked]" in endpoint.heard
    assert "Dear Cyd, my card is [masked]." in endpoint.heard
    assert "canary" not in endpoint.heard


@pytest.mark.parametrize("copied", ["n = (cards == '[masked]').sum()", "# look\ncards == '[masked]'"])
def test_code_that_copies_a_mask_is_never_run(model, copied):
    model.says(copied)
    run = agentnb.solve(f"Count {CARD} in `cards`.", "assert n >= 0", {"cards": pd.Series([CARD])})
    assert (run.stop, run.attempts, run.looks) == ("no-answer", [], [])
    assert "[masked]" in run.reason
    assert CARD not in model.heard


def test_a_task_may_ask_for_the_word_masked(model):
    model.says("out = users.assign(password='[masked]', card='[masked]')")
    run = agentnb.solve(
        "Put [masked] in `users`.", "assert len(out)", {"users": USERS, "card": CARD}, audit=False
    )
    assert run.status == "passed"


def test_a_task_with_a_secret_is_not_stored_and_tests_are_stored_without_theirs(model):
    model.says("n = 16")
    run = agentnb.solve(f"Measure {KEY}.", "assert n", audit=False)
    assert ([warning.kind for warning in run.warnings], stored()) == (["store"], "")
    for offline in (False, True):
        run = agentnb.solve("Measure it.", f"assert n == len('{CARD}')", audit=False, offline=offline)
        assert (run.status, run.warnings) == ("passed", [])
    assert "len('[masked]')" in stored()


def test_a_notebook_gives_away_no_secret_by_source_label_look_or_earlier_task(kernel, model):
    kernel.ok(
        "import pandas as pd\n"
        "token, city = 'canary-token', 'New York'\n"
        f"df = pd.DataFrame({{'place': [city], {KEY!r}: [token]}})\n"
        "vault = pd.DataFrame({'user': ['svc'], 'pw': ['canary-column']})\n"
        "def login():\n    return 'canary in words'\n"
        f"card, pin = {CARD}, 483920"
    )
    model.says("len(df[df.place != 'Atlantis'])")
    kernel.ok("%%agent\nHow many rows has `df`? I logged in with canary-token.")
    heard = model.heard
    model.says("# look\nvault\nvault.pw[0]\nlogin()\ncard, pin\ndf.to_dict()", "1")
    kernel.ok("%%agent\nAnd now?")
    assert [
        secret for secret in ("canary", CARD, KEY, "483920") if secret in heard + model.heard + stored()
    ] == []
    for told in ("svc", "New York", "df.place != 'Atlantis'", "I logged in with [masked]"):
        assert told in model.heard


def test_a_plain_word_sends_no_rows_beside_a_table_that_is_pointed_at(kernel, model):
    kernel.ok(
        "import pandas as pd\nusers = pd.DataFrame({'note': ['canary']})\nvisits = pd.DataFrame({'n': [7]})"
    )
    model.says("len(users)")
    assert kernel.ok("%%agent\nHow many users are in `visits`?").run.answer.summary == "1"
    assert ("note" in model.heard, "canary" in model.heard) == (True, False)
    model.says(Reply("One."))
    run = kernel.ok(
        "%%agent --produce text -o said\nSay how many users are in `visits`.\n---\nassert said"
    ).run
    assert ("canary" in model.heard, "backticks" in run.warnings[0].message) == (False, True)
    for cell in ("%%agent -i users\nCount users in `visits`.", "%%agent\nCount `users` in `visits`."):
        model.says("len(users)")
        kernel.ok(cell)
        assert "canary" in model.heard


def test_fix_sends_the_cell_and_its_error_without_their_secrets(kernel, model):
    kernel.ok("import os\nphrase = 'canary in words'\nos.environ['MADE_UP'] = 'canary-env'")
    kernel.execute(
        f"login = dict(city='Oslo', password='canary', card={CARD})\nint(phrase + os.environ['MADE_UP'])"
    )
    model.says("login = dict(city='Oslo', password='[masked]')", "login = dict(city='Oslo')")
    run = kernel.ok("%agent fix").run
    assert ("city='Oslo'" in model.prompt(0), "ValueError" in model.prompt(0)) == (True, True)
    assert [secret for secret in ("canary", CARD) if secret in model.heard + stored()] == []
    assert "masked" not in json.dumps([attempt.code for attempt in run.attempts])


@pytest.mark.parametrize(
    "given", ["[word]", "(1, {word})", "[lambda: word]", "types.SimpleNamespace(a=word)"]
)
def test_a_stand_in_that_was_given_text_stays_in_the_kernel(kernel, model, given):
    model.says("class Box:\n    def put(self, item):\n        self.item = item\nbox = Box()")
    kernel.ok("%%agent --no-audit\nMake `box`.\n---\nassert box")
    kernel.ok("import types\nword = 'canary'\nbox.put([1, 2.5])")
    model.says("sum(box.item)")
    assert kernel.ok("%%agent\nWhat is the total?").run.answer.summary == "3.5"
    kernel.ok(f"box.put({given})")
    model.says("# look\nbox.item")
    assert kernel.execute("%%agent\nWhat is in it?").run.stop == "withheld"


def test_one_of_many_pins_is_masked_under_its_label_and_a_year_beside_it_is_not(model):
    staff = pd.DataFrame(
        {"name": "Ann", "pin": range(1000, 9000), "since": 2024}, index=range(10**5, 108_000)
    )
    look = "# look\nstaff.tail(1)\nstaff.iloc[-2]\nlazy.tail(3)\nprint(staff.tail(200).to_string())"
    model.says(look, "1")
    agentnb.solve("How many?", inputs={"staff": staff, "lazy": pl.from_pandas(staff).lazy()})
    assert [pin for pin in ("8999", "8998", "8997") if pin in model.heard] == []
    assert "Ann  [masked]   2024" in model.heard
