"""The same cells do the same, whatever language their tasks are in."""

import unicodedata
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb import AgentError
from agentnb.cell.parse import parse_cell
from agentnb.cell.plan import writes_of
from agentnb.cell.variables import refuse_misspelt_names, resolve_task
from agentnb.record import PlannedStep
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

SALES = pd.DataFrame({"amount": [1, 2]})
# Each adds up a table as a new name, saves it, and makes a result that is named after a variable.
TASKS = {
    "English": ("Add up sales as total.", "Save sales as out/copy.csv.", "Count `sales` as `limits`?"),
    "German": (
        "Summiere sales als total.",
        "Speichere sales als „out/copy.csv“.",
        "Zähle `sales` als `limits`?",
    ),
    "Chinese": (
        "把sales加起来保存为total。",
        "把sales保存为out/copy.csv。",
        "把`sales`的行数存为`limits`好吗\uff1f",
    ),
    "Japanese": (
        "salesを合計してtotalに保存。",
        "salesをout/copy.csvに保存。",
        "`sales`の行数を`limits`に\uff1f",
    ),
    "Korean": (
        "sales를 더해 total로 저장해.",
        "sales를 out/copy.csv로 저장해.",
        "`sales`를 세어 `limits`로?",
    ),
}


def test_the_same_cells_have_the_same_inputs_outputs_and_results(kernel, model):
    Path("out").mkdir()
    # With no other variable in reach, only a table that the task is seen to name gets to the code.
    kernel.ok("%config AgentNB.context = 'named'\n%config AgentNB.audit = False")
    kernel.ok("import pandas as pd\nsales, limit = pd.DataFrame({'amount': [1, 2]}), 5")
    for language, (add, save, count) in TASKS.items():
        model.says("total = int(sales.amount.sum())")
        runs = [kernel.ok(f"%%agent\n{add}").run]
        model.says("sales.to_csv('out/copy.csv')")
        runs += [kernel.ok(f"%%agent\n{save}\n---\nassert len(pd.read_csv('out/copy.csv')) == 2").run]
        model.says("assert limits == len(sales)", "limits = len(sales)")
        runs += [kernel.ok(f"%%agent\n{count}").run]
        assert [(run.input_names, run.output_names, run.tests_by) for run in runs] == [
            (["sales"], ["total"], "nobody"),
            (["sales"], [], "user"),
            (["sales"], ["limits"], "model"),
        ], language
        assert "--write out/copy.csv" in runs[1].notes[0]
        assert kernel.value("total, limits") == "(3, 2)"
        kernel.ok("del total, limits")


def settled(body, *tables, **others):
    cell = parse_cell(body)
    return resolve_task(cell.task, cell.suite, dict.fromkeys(tables, SALES) | others)


@pytest.mark.parametrize(
    ("text", "tables", "inputs"),
    [
        ("把销售表的金额加起来", ["销售", "销售表", "表"], ["销售表"]),
        ("把df2和sales_eu连接", ["df", "df2", "sales", "eu"], ["df2"]),
        ("2024年の売上を合計", ["売上"], ["売上"]),
        ("총매출과 고객을 세어", ["매출", "고객"], ["고객"]),
        ("รวมยอดขายทั้งหมด", ["ยอดขาย"], ["ยอดขาย"]),
        ("बिक्री का योग, `कीमत` से", ["बिक्री", "ब", "कीमत"], ["कीमत", "बिक्री"]),
        ("اجمع المبيعات وsales", ["المبيعات", "بيع", "sales"], ["المبيعات", "sales"]),
        ("Сложи продажи и Δt", ["продажи", "да", "t"], ["продажи"]),
        (
            unicodedata.normalize("NFD", "Summiere umsätze und `café`"),
            ["umsätze", "café", "tze"],
            ["café", "umsätze"],
        ),
        ("\uff44\uff46を数える", ["df"], ["df"]),
        ("Zähle z.B. die Zeilen de l'orders", ["z", "B", "l", "orders"], ["orders"]),
    ],
)
def test_a_name_is_found_in_any_script_and_not_inside_a_longer_one(text, tables, inputs):
    assert list(settled(text, *tables).inputs) == inputs


def test_a_longer_column_hides_the_name_of_a_table():
    logs = pd.DataFrame({"客户端": ["a"]})
    assert list(settled("按客户端统计logs", "客户", logs=logs).inputs) == ["logs"]


def test_what_may_be_a_part_of_a_word_gives_away_no_hidden_variable():
    task = settled("按答案格式生成`out`\n---\nassert len(out)\n--- hidden\nassert out.equals(答案)", "答案")
    assert (list(task.inputs), list(task.hidden_inputs)) == ([], ["答案"])


def test_what_may_be_a_part_of_a_word_shows_no_values_and_changes_no_variable(kernel, model):
    kernel.ok("import pandas as pd\n客户, 合计 = pd.DataFrame({'城市': ['Oslo'] * 9}), 'mine'")
    model.says("合计 = 1")
    kernel.ok("%%agent\n客户端的合计是多少")
    assert ("城市" in model.heard, "Oslo" in model.heard, kernel.value("合计")) == (True, False, "'mine'")


def test_a_first_line_that_parses_is_still_the_task():
    assert parse_cell("对sales排序(降序)\nassert out").task == "对sales排序(降序)"
    assert parse_cell("`out`.\nДлины (новые)\nassert out").suite.tests.strip() == "assert out"


@pytest.mark.parametrize(
    ("text", "is_slip"),
    [
        ("Den Median als `median_delay`", False),
        ("给`orders`加一列`customer`", False),
        ("Verbinde `orders` mit `custmers`", True),
        ("`custoemrs`를 `orders`와 합쳐", True),
        ("`customer`の行数", True),
    ],
)
def test_a_slip_is_told_from_a_new_name_by_its_letters(text, is_slip):
    task = settled(text, "orders", "customers", "mean_delay")
    if is_slip:
        with pytest.raises(AgentError, match="Did you mean `customers`"):
            refuse_misspelt_names(task)
    else:
        refuse_misspelt_names(task)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("统计销售.csv的行数", "销售.csv"),
        ("a.csv의 행 수", "a.csv"),
        ("「d/b c.csv」を数える", '"d/b c.csv"'),
    ],
)
def test_a_file_that_is_not_granted_is_refused_with_both_flags(endpoint, text, path):
    Path("d").mkdir()
    Path(path.strip('"')).write_text("n\n")
    with pytest.raises(AgentError, match=f"`--file {path}` to read it, or `--write {path}`"):
        agentnb.solve(text, "assert n")


@pytest.mark.parametrize(
    "tests", ["assert not df.url.str.contains('example.com').any()", "assert df.url.all()"]
)
def test_a_value_or_a_column_with_a_dot_is_no_file_to_be_written(endpoint, tests):
    with pytest.raises(AgentError, match="add `-o df`"):
        agentnb.solve("Entferne example.com aus df.url", tests, {"df": pd.DataFrame({"url": ["a"]})})


def test_a_step_replays_once_the_file_that_it_makes_exists(model):
    model.says("n = 1\nopen('n.txt', 'w').write('1')")
    agentnb.solve("Schreibe `n` nach n.txt", "assert n", audit=False)
    Path("n.txt").write_text("1")
    assert agentnb.solve("Schreibe `n` nach n.txt", "assert n", audit=False).sent == []


def test_a_stored_result_replays_though_it_is_now_taken_for_a_column(kernel, model):
    model.says("assert amount == 3", "amount = 3")
    for setup in ("pass", "import pandas as pd\nsales = pd.DataFrame({'amount': [1]})"):
        kernel.ok(setup)
        run = kernel.ok("%%agent --no-audit\nMake 3 as `amount`.", id="a").run
        assert (kernel.value("amount"), run.tests_by, len(model.requests)) == ("3", "model", 2)


def test_spacing_counts_inside_any_quotes(model):
    for space in (" ", "\N{IDEOGRAPHIC SPACE}"):
        model.says(f"name = 'a{space}b'")
        assert agentnb.solve(f"「a{space}b」を`name`に", "assert name", audit=False).value == f"a{space}b"


@pytest.mark.parametrize(
    ("task", "paths"),
    [("保存到out/下", ["out/"]), ("「out」と表.csvに保存", ["out/", "表.csv"]), ("存到layout/里", [])],
)
def test_a_step_of_a_plan_writes_the_paths_that_it_names(task, paths):
    assert writes_of(PlannedStep("", task, ""), ["out/", "表.csv"]) == paths


@pytest.mark.parametrize(
    ("reply", "status", "question"),
    [("共有三行(不含表头)", "answered", ""), ("QUESTION\uff1a哪一年", "failed", "哪一年")],
)
def test_a_reply_needs_no_spaces_and_no_ascii_colon(model, reply, status, question):
    model.says(Reply(reply))
    run = agentnb.solve("有几行", max_iters=1)
    assert (run.status, run.question) == (status, question)
