"""What is masked, and what is described first, where a task has no spaces or is not English."""

import pandas as pd
import pytest

from agentnb.agent.calls import Reply
from agentnb.cell.task import Task
from agentnb.context.facts import for_code
from agentnb.context.file_choice import by_relevance
from agentnb.context.filter import Filter
from agentnb.context.screen import Screen
from agentnb.databases.catalog import Table
from agentnb.model.stream import Delta
from agentnb.settings import Settings
from agentnb.text.masking import Secrets
from agentnb.values.input_kinds.table_choice import ranked


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("卡号{}已过期", "4111111111111111"),
        ("请用Bearer {}调用这个接口然后把结果保存下来并且按照日期排序再去掉重复的行", "aB3dE5fG7hJ9"),
        ("密码\uff1a{}\uff0c然后连接", "hunter2x9"),
        ("用pwd={}连接数据库", "hunter2x9"),
        ("パスワード\uff1a「{}」で接続", "correct horse"),
        ("비밀번호: {}로 접속", "hunter2x9"),
        ("Kennwort: „{}“ nehmen", "correct horse"),
        ("用户的号码是{}吗", "482913"),
    ],
)
def test_a_secret_is_masked_and_the_words_around_it_are_not(text, secret):
    users = pd.DataFrame({"pin": ["482913", "771204"]})
    masked = Filter(Secrets(()), Task("", inputs={"users": users})).mask(text.format(secret))
    assert masked == text.format("[masked]")


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("按price求和", "price"),
        ("按销售金额求和", "销售金额"),
        ("금액을 더해", "금액"),
        ("कीमत का योग", "कीमत"),
    ],
)
def test_of_many_columns_the_one_that_the_task_names_is_described(text, label):
    wide = pd.DataFrame({f"column_{n}": [n] for n in range(2000)} | {label: [123456]})
    assert "123456" in for_code(Task(text, inputs={"wide": wide}), Settings())["inputs"]["wide"]


@pytest.mark.parametrize(
    ("word", "name"),
    [("cities", "city"), ("kunden", "dim_kunde"), ("заказов", "заказы"), ("订单", "订单明细")],
)
def test_a_table_is_chosen_by_any_form_of_its_name(word, name):
    tables = [Table(each, "", "", "", 0) for each in ("card", "kunst", "закон", "客户", name)]
    assert ranked(tables, {word})[0].name == name


@pytest.mark.parametrize(
    ("text", "is_admitted"), [("已清洗全部的订单数据并且去重", True), ("键是aB3dE5fG7hJ9", False)]
)
def test_a_sentence_with_no_spaces_is_not_taken_for_a_key(text, is_admitted):
    exec(f"def say(): return {text!r}", made := {"__name__": "__main__"})
    assert Screen(Task("")).admits(made["say"]) == is_admitted


@pytest.mark.parametrize(
    ("task", "path"),
    [("统计b.csv的行数", "b.csv"), ("哪个城市的降雨最多", "每日降雨.csv"), ("Сумма заказов", "заказы.csv")],
)
def test_the_file_that_a_task_is_about_comes_first(task, path):
    assert next(by_relevance(["a.csv", "b.csv", "每日降雨.csv", "заказы.csv"], task, False)) == (path, True)


def test_uncounted_tokens_are_estimated_by_bytes():
    reply = Reply(0)
    reply.add(Delta(text="数" * 100))
    assert reply.usage.output == 75
