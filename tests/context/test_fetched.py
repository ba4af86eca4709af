"""The filter and live databases: their passwords, and the secrets among their answers."""

import re
from contextlib import closing
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import UUID

import pytest
import sqlalchemy
from sklearn.preprocessing import FunctionTransformer

import agentnb
from agentnb.cell.task import Context, Task
from agentnb.context.filter import Filter
from agentnb.context.holdings import holdings
from agentnb.context.screen import Screen
from agentnb.databases.exchange import Exchange
from agentnb.text.masking import Secrets
from agentnb.values.input_kinds import live_database
from tests.database_servers import PASSWORD

pytestmark = pytest.mark.shared_kernel

ID = UUID("0b9f4c1e-77aa-4d3c-9e21-5c0de5ec12e7")


def answer(sql, labels, *rows, error="", dialect="postgres"):
    return Exchange(dialect, sql, labels.split(), lambda: rows, error)


def masked(text, *answers):
    own = Filter(Secrets(()), Task("Go."))
    with own.hearing(lambda: answers):
        return own.mask(text)


@pytest.fixture(params=["engine", "connection", "psycopg"])
def source(request, postgres):
    import psycopg

    if request.param == "engine":
        yield postgres.engine()
        return
    is_raw = request.param == "psycopg"
    with closing(
        psycopg.connect(postgres.url("postgresql")) if is_raw else postgres.engine().connect()
    ) as own:
        yield own


def test_a_source_is_a_leaf_whose_password_is_masked_and_which_never_goes_unnamed(source):
    def query():
        return source

    for value in (
        source,
        {"main": [source]},
        query,
        partial(print, source),
        FunctionTransformer(kw_args={1: source}),
    ):
        held = holdings("db", value, 1000)
        assert ([each.value for each in held.live], held.sources) == ([source], [])
        assert not any("127.0.0.1" in text for text in held.texts)
        for task in (Task("", inputs={"db": value}), Task("", context=Context(True, {"db": value}))):
            assert Filter(Secrets(()), task).mask(f"It is {PASSWORD}.") == "It is [masked]."
            assert not Screen(task).admits(value)


@pytest.mark.parametrize(
    ("cell", "printed"),
    [
        ("dragon fly", "dragon fly"),
        (ID, str(ID)),
        (Decimal(271828182), "271828182"),
        (b"\x8d\x96\xee\xf6\x01", r"\x8d\x96\xee\xf6\x01"),
        (memoryview(b"\x8d\x96\xee\xf6\x01"), "8d96eef601"),
        (["one-of-them", None], "one-of-them"),
    ],
)
def test_a_cell_under_a_secret_label_is_masked_as_it_prints(cell, printed):
    rows = [("Nobody", None)] * 200 + [("Annette", cell)]
    assert (
        masked(f"Annette '{printed}'", answer("SELECT * FROM t", "name api_key", *rows))
        == "Annette '[masked]'"
    )


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [
        ("SELECT name, password AS x FROM t WHERE id = %(id)s AND name LIKE 'A%%'", "postgres"),
        ("SELECT name, `password` x FROM t WHERE id = %s", "mysql"),
        ('SELECT name, "API Key" AS x FROM t', "postgres"),
        ("SELECT name, k FROM t, unnest(api_keys) AS u(k)", "postgres"),
        ("SELECT t.*, min(api_key) OVER () FROM t", "postgres"),
        ("SELECT name, settings ->> 'api_key' FROM t WHERE password IS NULL", "postgres"),
        ("SELECT name, '' FROM t UNION ALL (SELECT name, upper(password) FROM t)", "postgres"),
        ("WITH a AS (SELECT pin AS p FROM t), b AS (SELECT p AS x FROM a) SELECT * FROM t, b", "postgres"),
        ("SELECT (SELECT name FROM t WHERE pin > 0), max(p) FROM (SELECT pin p FROM t) u", "postgres"),
    ],
)
def test_so_is_what_a_statement_makes_of_such_a_column(sql, dialect):
    fetched = answer(sql, "name x", ("Annette", "dragon fly"), dialect=dialect)
    assert masked("Annette, dragon fly", fetched) == "Annette, [masked]"


@pytest.mark.parametrize("row", [{"pin": "dragon fly"}, SimpleNamespace(pin="dragon fly"), "dragon fly"])
def test_a_row_may_come_from_any_row_factory(row):
    assert masked("dragon fly", answer("SELECT * FROM t", "pin", row)) == "[masked]"


@pytest.mark.parametrize("sql", ["VALUES ((SELECT pin FROM t))", "SELECT pin ( FROM"])
def test_all_is_masked_where_a_columns_origin_cannot_be_told(sql):
    assert masked("dragon fly", answer(sql, "x", ("dragon fly",))) == "[masked]"


def test_what_is_only_about_a_secret_is_left():
    sql = "SELECT count(password), CASE WHEN pin IS NULL THEN 'has none' ELSE pin END, sum(tokens) FROM t"
    assert masked("12345 has none 678901", answer(sql, "a b tokens", (12345, "has none", 678901))) == (
        "12345 has none 678901"
    )


def test_a_secret_field_of_json_is_masked():
    fetched = answer("SELECT to_json(t) FROM t", "j", ({"name": "Annette", "password": "dragon fly"},))
    assert masked("Annette, dragon fly", fetched) == "Annette, [masked]"


@pytest.mark.parametrize("target", ["int", "json", "date", "uuid"])
def test_so_is_a_value_that_the_server_quotes_in_an_error(postgres, target):
    postgres.run("CREATE TABLE t AS SELECT 'dragon fly' AS password")
    with pytest.raises(sqlalchemy.exc.DataError) as raised:
        postgres.run(sql := f"SELECT password::{target} FROM t")
    error = str(raised.value.orig)
    assert "dragon" in error
    assert "dragon" not in masked(error, answer(sql, "", error=error))
    assert "invalid input" in masked(error, answer(sql, "", error=error))


def test_the_task_keeps_them_for_a_later_filter():
    with Filter(Secrets(()), task := Task("Go.")).hearing(lambda: [answer("", "pin", ("dragon fly",))]):
        pass
    assert Filter(Secrets(()), task).mask("dragon fly") == "[masked]"


@pytest.mark.parametrize(
    ("label", "cell", "is_masked"),
    [("city", "Oslo", False), ("password", "dragon", True), ("note", "4111 1111 1111 1111", True)],
)
def test_figures_follow_the_rows_and_not_the_connections_password(label, cell, is_masked):
    task = Task("", inputs={"db": sqlalchemy.create_engine(f"postgresql+psycopg://ann:{PASSWORD}@/shop")})
    own = Filter(Secrets(()), task)
    with own.hearing(lambda: [answer("", label, *[("Lima",)] * 50, (cell,))]):
        assert own.masks_part_of(task, ()) == is_masked


def test_a_password_that_is_a_plain_word_is_masked_unless_it_names_a_table(postgres):
    role = f"plain_{postgres.name}"
    postgres.run(f"CREATE USER {role} PASSWORD 'sales'")
    engine = sqlalchemy.create_engine(postgres.url(user=role).replace(PASSWORD, "sales"))
    task = Task("", inputs={"db": engine})
    assert Filter(Secrets(()), task).mask("- sales: 2 rows") == "- [masked]: 2 rows"
    postgres.run("CREATE TABLE sales (id int)", f"GRANT SELECT ON sales TO {role}")
    assert Filter(Secrets(()), task).mask("- sales: 2 rows") == "- sales: 2 rows"
    engine.dispose()


USERS = (
    "CREATE TABLE users (name text, password_hash text, api_key text)",
    "INSERT INTO users VALUES ('Annette', 'oriole-one', 'oriole two'), ('Bob', 'oriole-three', NULL)",
)
READ = "import pandas as pd\nrows = pd.read_sql({!r}, db)\n{}"


def test_no_fetched_secret_reaches_the_model_and_the_catalog_is_read_once(model, database, monkeypatch):
    database.run(*USERS)
    monkeypatch.setattr(live_database, "read_catalog", reader := Mock(wraps=live_database.read_catalog))
    model.says(
        "# look\n" + READ.format("SELECT name, max(api_key) m FROM users GROUP BY name", "rows.values"),
        READ.format("SELECT * FROM users", "int(rows.iloc[1, 1])"),
        READ.format("SELECT * FROM users", "rows.iloc[0, 1]"),
    )
    run = agentnb.solve("The first hash in `db`?", inputs={"db": database.engine()}, second_opinion=True)
    assert (run.value, reader.call_count) == ("oriole-one", 1)
    assert ("Annette" in model.heard, "invalid literal" in model.heard) == (True, True)
    assert not re.search(f"oriole|{PASSWORD}", model.heard)


def test_a_later_cell_is_told_a_fetched_table_but_no_secret_or_fetched_text(kernel, model, postgres):
    postgres.run(*USERS)
    kernel.ok(f"import sqlalchemy\ndb = sqlalchemy.create_engine({postgres.url()!r})")
    sql = "SELECT name, api_key AS k FROM users"
    model.says(
        READ.format(sql, "print(rows.k[0])"), READ.format("SELECT 'Osl' || 'o'", "city = rows.iloc[0, 0]")
    )
    kernel.ok("%%agent --review never\nFetch `rows` from `db`.\n---\nassert len(rows) == 2", "a")
    kernel.ok("%%agent --review never\nFetch `city` from `db`.\n---\nassert len(city) == 4", "b")
    model.says("1 + 1")
    kernel.ok("%%agent\nWhat is one and one?", "c")
    assert "Annette | [masked]" in model.prompt()
    assert not re.search(f"oriole|Oslo|{PASSWORD}", model.heard)


@pytest.mark.parametrize(("columns", "is_sent"), [("name", True), ("*", False)])
def test_a_figure_is_sent_unless_a_secret_was_fetched(model, postgres, columns, is_sent):
    postgres.run(*USERS)
    model.says(READ.format(f"SELECT {columns} FROM users", "rows.name.value_counts().plot.bar()"))
    agentnb.solve("Plot the names in `db`.", inputs={"db": postgres.engine()})
    assert ("image_url" in str(model.requests) + str(model.reviews)) == is_sent


def test_nor_does_one_by_a_function_a_row_factory_or_a_servers_error(model, postgres):
    import psycopg

    def query(sql):
        return connection.execute(sql).fetchall()

    postgres.run(*USERS)
    model.says(
        "# look\nquery('SELECT api_key::int FROM users')",
        "[*query('SELECT password_hash, name FROM users')[1].values()]",
    )
    with closing(
        psycopg.connect(postgres.url("postgresql"), row_factory=psycopg.rows.dict_row)
    ) as connection:
        run = agentnb.solve("What is the second row, by `query`?", inputs={"query": query})
    assert run.value == ["oriole-three", "Bob"]
    for told in ("- users: ", 'integer: "[masked]"', "['[masked]', 'Bob']"):
        assert told in model.heard
    assert not re.search(f"oriole|{PASSWORD}", model.heard)
