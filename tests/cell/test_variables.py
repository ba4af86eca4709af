import pandas as pd
import pytest

from agentnb import AgentError
from agentnb.cell.parse import parse_cell
from agentnb.cell.suite import Suite
from agentnb.cell.variables import raw_tables, refuse_misspelt_names, resolve_task

SALES = pd.DataFrame({"qty": [1]})
NOTEBOOK = {"sales": SALES, "other": SALES, "expected": 3, "threshold": 2, "n": 5}


def settled(body, **asked):
    cell = parse_cell(body)
    return resolve_task(cell.task, cell.suite, NOTEBOOK, **asked)


@pytest.mark.parametrize(
    ("body", "inputs", "outputs"),
    [
        ("The expected n of sales as `u`\nassert u", ["sales"], ["u"]),
        ("Rows with `qty > threshold` as `u`\nassert u", ["threshold"], ["u"]),
        ("Write `f(x, n)`\nassert f(1, 2) == expected", ["expected"], ["f"]),
        ("Add up as `sum`\nassert abs(sum - 45) < 1", [], ["sum"]),
        ("Use `len` for `u`\nassert len(u) == 1", [], ["u"]),
        ("Make `u`\nbad = [c for c in u if c]\nassert not {k: 1 for k in bad}", [], ["u"]),
        ("Make `u`\nassert os.path.exists(u) and datetime.date.today()", [], ["u"]),
    ],
)
def test_inputs_and_outputs_come_from_the_cell(body, inputs, outputs):
    task = settled(body)
    assert (list(task.inputs), list(task.outputs)) == (inputs, outputs)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("Each shop's total, if there\N{RIGHT SINGLE QUOTATION MARK}s one", []),
        ("Don't count `qty`'s nulls", []),
        ("A 7d mean, e.g. of prices", []),
        ("Count t's rows and those of 's'", ["t", "s"]),
    ],
)
def test_part_of_a_word_names_no_table(text, inputs):
    cell = parse_cell(f"{text}, as `u`.\n---\nassert u")
    assert list(resolve_task(cell.task, cell.suite, dict.fromkeys("stdg", SALES)).inputs) == inputs


def test_a_hidden_variable_stays_hidden_when_its_name_is_a_word_of_the_task():
    body = "The expected units in sales as `u`\n---\nassert u\n--- hidden\nassert u == expected"
    assert list(settled(body).hidden_inputs) == ["expected"]
    assert list(settled(body, offered=["expected"]).hidden_inputs) == ["expected"]
    assert "expected" in settled(body, inputs=["expected"]).inputs


def test_with_no_tests_any_new_name_but_a_column_may_be_the_result():
    task = settled("Add columns `tax` and `net` to `sales`, from `qty` and the `rate` column, as `rich`")
    assert task.maybe_outputs == ("tax", "net", "rate", "rich")


@pytest.mark.parametrize(
    ("tests", "advice"),
    [
        ("assert u == len(sale)", "Did you mean `sales`"),
        ("assert len(sales) < len(before.sales)", "Add `-o sales`"),
        ("assert Path(u).exists()", "from pathlib import Path"),
    ],
)
def test_a_slip_does_not_become_an_output(tests, advice):
    with pytest.raises(AgentError, match=advice):
        settled(f"Make `u`.\n---\n{tests}")


@pytest.mark.parametrize(
    ("value", "is_table"),
    [
        ({"city": ["Oslo", "Lima"], "n": [1, 2]}, True),
        ([{"city": "Oslo", "n": 1}, {"city": "Lima", "n": 2}], True),
        ([("Oslo", 1), ("Lima", 2)], True),
        ({"host": "db", "password": "pw"}, False),
        ({"dev": {"user": "a", "key": "k"}, "prod": {"user": "b", "key": "l"}}, False),
        ({"hosts": ["a", "b"], "password": "pw"}, False),
        (["user", "pass"], False),
        ("text", False),
    ],
)
def test_a_plain_word_names_columns_or_rows_but_never_settings(value, is_table):
    assert raw_tables("Frame raw.", {"raw": value, "other": value}) == (["raw"] if is_table else [])


@pytest.mark.parametrize(
    "body",
    [
        "Make `out`: `sales` with one more column, `sale`.\n---\nassert len(out)",
        "Make `out` from `other`, and fill `sale`.\n---\nassert out['sale'].all()",
        "Add `sale` to `sales`, as `out`.\n---\nassert len(out)",
    ],
)
def test_a_new_column_that_is_named_like_a_variable_is_no_slip(body):
    refuse_misspelt_names(settled(body))
    with pytest.raises(AgentError, match="Did you mean `sales`"):
        refuse_misspelt_names(settled("Sum `sale`, as `out`.\n---\nassert out > 0"))


@pytest.mark.parametrize(
    ("line", "inputs"),
    [
        ("Reading: join customers first", ["orders"]),
        ("Asked: Should I join customers? Answer: no", ["orders"]),
        ("Asked: With what? Answer: with customers", ["orders", "customers"]),
        ("Reading: join `customers` first", ["orders", "customers"]),
    ],
)
def test_a_name_in_the_models_words_grants_nothing(line, inputs):
    tables = dict.fromkeys(["orders", "customers"], pd.DataFrame({"a": [1]}))
    task = resolve_task(text := f"Count `orders`.\n{line}", Suite(), tables)
    assert (sorted(task.inputs), task.text) == (sorted(inputs), text)
