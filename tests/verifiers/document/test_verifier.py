import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, ConfigDict, field_validator

from agentnb import AgentError, produce
from agentnb.record import MIME_TYPE, from_json
from tests.notebooks import read, run_all
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age", "name"]}


class Pet(BaseModel):
    name: str
    age: int


class Misspelt(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def _titled(cls, name):
        return name.titel()


class Opaque(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    table: pd.DataFrame


def anything(text):
    return None


async def waits(text):
    return None


def says(model, *answers):
    model.says(*(Reply(answer if isinstance(answer, str) else json.dumps(answer)) for answer in answers))


def test_the_problems_of_every_verifier_go_back_together(model):
    says(model, {"age": "old"}, {"name": "Rex", "age": 3})

    def no_words(text):
        return ["no words for numbers"] * ("old" in text)

    run = produce("A pet.", [AGE, Pet, no_words], tests="assert pet['age'] == 3", output="pet")

    assert (run.status, run.reason, run.value) == ("passed", "passed 4 checks", Pet(name="Rex", age=3))
    assert json.dumps(AGE) in model.prompt(0)
    heard = ("$.age: 'old' is not", "'name' is a required", "name: Field required", "no words", "'old' == 3")
    assert [problem for problem in heard if problem not in model.prompt(1)] == []


def test_hidden_tests_judge_a_document_unseen(model):
    says(model, "a cat", "a zebra")
    run = produce("Name an animal.", tests="assert value", hidden="assert 'zeb' + 'ra' in value")
    assert run.value == "a zebra"
    assert "zeb" not in model.heard


def test_a_failed_run_has_no_value_and_needs_no_sandbox(endpoint, monkeypatch):
    monkeypatch.setenv("PATH", "")
    says(endpoint, "no")
    run = produce("Say yes.", lambda text: text == "yes", sandbox="bubblewrap", max_iters=2)
    assert (run.status, run.value, run.code) == ("failed", None, "no")


@pytest.mark.parametrize(
    "answer",
    [
        "{'age': 3}",
        '{"age": NaN}',
        '{"age": 1e999}',
        '{"age": 1, "age": 2}',
        "[" * 300 + "]" * 300,
        "[" * 5000,
    ],
    ids=lambda answer: answer[:20],
)
def test_what_is_not_plain_json_is_a_failed_attempt(endpoint, answer):
    says(endpoint, answer, '```json\n{"age": 3}\n```')
    assert produce("An age.", anything, kind="json").value == {"age": 3}
    assert "not valid JSON" in endpoint.prompt(1)


def test_json_that_is_no_valid_unicode_does_not_break_the_tests(model):
    says(model, '["\\ud800"]', ["a"])
    assert produce("A letter.", kind="json", tests="assert value == ['a']").value == ["a"]


def bare_assert(text):
    if text != "good 1":
        raise AssertionError


def yields(text):
    if text != "good 1":
        yield from ("first", "second")


@pytest.mark.parametrize(
    ("verifier", "heard"),
    [
        (lambda text: np.bool_(text == "good 1"), "returned False"),
        (lambda text: "" if text == "good 1" else "too gloomy", "too gloomy"),
        (lambda text: text == "good 1" or pytest.fail("too gloomy"), "too gloomy"),
        (lambda text: int(text[-1]) == 1, "invalid literal"),
        (lambda text: re.search(r"\d", text).group() == "1", "re.search"),
        (lambda text: [] if text == "good 1" else ["wrong"] * 25, "and 5 more"),
        (bare_assert, "at `raise AssertionError`"),
        (yields, "first\nsecond"),
    ],
)
def test_a_function_raises_or_returns_problems(endpoint, verifier, heard):
    says(endpoint, "bad", "good 1")
    assert produce("Cheer up.", verifier).value == "good 1"
    assert heard in endpoint.prompt(1)
    assert "the whole corrected answer and nothing else" in endpoint.prompt(1)


@pytest.mark.parametrize("wrong", [[1], {"years": 1}, {"age": "1"}, None])
def test_json_of_the_wrong_shape_is_the_answers_fault(endpoint, wrong):
    says(endpoint, wrong, {"age": 1})
    run = produce("An age.", lambda text: json.loads(text).get("age") + 1 == 2, kind="json")
    assert (run.value, len(run.attempts)) == ({"age": 1}, 2)


@pytest.mark.parametrize(
    ("verifier", "kind", "message"),
    [
        (lambda text: undefined, "text", r"itself broken \(line \d+, NameError"),  # noqa: F821
        (lambda text: text + 1, "text", "itself broken"),
        (lambda text: text.lenght, "json", "itself broken"),
        (lambda text: pd.DataFrame().revenu, "json", "itself broken"),
        (lambda text: Path("absent").read_text(), "text", "itself broken"),
        (lambda text: len(text), "text", "Return problems as strings"),
        (lambda text: json.loads(text), "json", "Return problems as strings"),
        (Misspelt, "json", "`Misspelt` is itself broken"),
        ({"$ref": "#/$defs/absent"}, "json", "which it lacks"),
    ],
)
def test_a_broken_verifier_is_the_users_error_and_never_reaches_the_model(endpoint, verifier, kind, message):
    says(endpoint, {"name": "Rex"})
    with pytest.raises(AgentError, match=message):
        produce("A pet.", verifier, kind=kind)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("verifier", "options", "message"),
    [
        (None, {}, "Nothing would check"),
        ("assert value", {}, "go in `tests=`"),
        (int, {}, "A verifier is"),
        (Pet(name="Rex", age=1), {}, "model's class"),
        ({"type": "text"}, {}, r"itself invalid at \$.type"),
        ({"type": str}, {}, "not JSON"),
        (Opaque, {}, "cannot describe JSON"),
        (lambda: None, {}, "one argument"),
        (waits, {}, "is async"),
        (AGE, {"kind": "text"}, "Ask for `json`"),
        (anything, {"kind": "xml"}, "`json` or `text`"),
        (None, {"tests": "assert other"}, "one name"),
    ],
)
def test_an_unusable_verifier_is_refused_before_any_model_call(endpoint, verifier, options, message):
    with pytest.raises(AgentError, match=message):
        produce("A pet.", verifier, **options)
    assert not endpoint.requests


def test_small_inputs_are_sent_whole_and_large_ones_are_warned_of(endpoint):
    says(endpoint, "fine")
    small, large = pd.DataFrame({"n": range(1000, 1050)}), pd.DataFrame({"n": range(5000)})
    run = produce("Describe.", anything, {"small": small, "large": large, "count": 3})
    assert all(str(n) in endpoint.heard for n in small.n)
    (warning,) = run.warnings
    assert (warning.kind, "did not see all of `large`." in warning.message) == ("not-sent", True)


@pytest.mark.parametrize(
    ("contents", "unseen"),
    [([b"a", b"b", b"c", b"d"], "3.txt"), ([b"a", b"word " * 4000], "1.txt"), ([b"%PDF\0"], "0.txt")],
    ids=["a fourth", "a large one", "not text"],
)
def test_a_file_that_is_not_sent_whole_is_warned_of_also_in_a_replay(kernel, model, contents, unseen):
    says(model, "fine")
    files = [f"{n}.txt" for n in range(len(contents))]
    for name, content in zip(files, contents, strict=True):
        Path(name).write_bytes(content)
    cell = f"%%agent --replay --produce text -o memo --file {' --file '.join(files)}\nSum.\n---\nassert memo"
    first, again = (kernel.ok(cell, "cell").run for _ in range(2))
    assert f"did not see all of `{unseen}`." in first.warnings[0].message
    assert (again.warnings, len(model.requests)) == (first.warnings, 1)


def test_with_share_schema_neither_values_nor_a_functions_words_are_sent(endpoint):
    says(endpoint, "wrong")
    table = pd.DataFrame({"salary": [98765]})
    run = produce("Total.", lambda text: "it is 98765", {"table": table}, share="schema", max_iters=2)
    assert "98765" in run.attempts[0].failures[0]
    assert "98765" not in endpoint.heard


def test_a_document_is_replayed_only_for_the_same_inputs(endpoint):
    says(endpoint, {"name": "Rex", "age": 3}, {"name": "Tom", "age": 9})
    letters = ["Rex is 3", "Tom is 9", "Rex is 3"]
    names = [produce("The pet in `letter`.", Pet, {"letter": letter}).value.name for letter in letters]
    assert (names, len(endpoint.requests)) == (["Rex", "Tom", "Rex"], 2)


def test_a_cell_reads_a_granted_file_and_inserts_a_literal(model, kernel):
    Path("letter.txt").write_text("filler\n" * 20 + "Rex is 3")
    says(model, {"name": "Rex", "good": True})
    cell = "%%agent --produce json -o pet --file letter.txt --insert\nThe pet.\n---\nassert pet['good']"
    assert kernel.ok(cell).inserted_code == ["pet = {'name': 'Rex', 'good': True}"]
    assert kernel.value("pet['name']") == "'Rex'"
    assert "Rex is 3" in model.heard


def test_the_example_notebook_runs(model):
    path = Path(shutil.copy(Path(__file__).parents[3] / "notebooks/documents.ipynb", "."))
    assert not any(cell.get("outputs") for cell in read(path).cells)
    rows = [("S-101", "2025-03-03", "river", 7.2), ("S-102", "2025-03-03", "well", 6.8)]
    rows.append(("S-103", "2025-03-04", "river", 8.1))
    samples = [dict(zip(("id", "date", "source", "ph"), row, strict=True)) for row in rows]
    summary = "Revenue was $4,500 and costs were $3,000. That leaves a profit of $1,500."
    claim = {"staff_id": "E04217", "spent_on": "2025-05-12", "category": "travel", "amount": 84.5}
    says(
        model,
        *([samples[0] | {"date": "3 March"}], samples),
        *(summary.replace("4,500", "4,600"), summary),
        *(claim | {"currency": "euros"}, claim | {"currency": "EUR"}),
    )

    outputs = [output for cell in run_all(path).cells for output in cell.get("outputs", [])]

    runs = [from_json(output.data[MIME_TYPE]) for output in outputs if MIME_TYPE in output.get("data", {})]
    assert [(run.status, len(run.attempts)) for run in runs] == [("passed", 2)] * 2
    assert "'3 March' is not a 'date'" in model.prompt(1)
    assert "$4,600 does not follow" in model.prompt(3)
    assert "currency: String should match" in model.prompt(5)
    assert "currency='EUR'" in outputs[-1].data["text/plain"]
