"""Code gives in the sandbox what it gives in the kernel."""

import warnings

import psycopg
import psycopg.rows
import psycopg2
import psycopg2.extras
import pytest

from agentnb import solve
from tests.scripted import code

KINDS = {
    "postgres": """
        CREATE TYPE mood AS ENUM ('calm', 'cross');
        CREATE TABLE "Kinds" (
            id int PRIMARY KEY, "Amount" numeric(30, 10), at timestamptz, naive timestamp, span interval,
            tags text[], doc jsonb, raw bytea, key uuid, ratio float8, host inet, during int4range,
            mood mood, day date, clock timetz, flag bool, note text
        );
        COMMENT ON TABLE "Kinds" IS 'One of each';
        INSERT INTO "Kinds" VALUES (
            1, 12345678901234567890.0000000010, '2024-10-27 02:30+01', '2024-02-29 23:59:59.999999',
            '1 month 2 days 3.5 seconds', '{a,NULL,"b,c"}', '{"a": [1, 2.5, null]}', '\\x00ff',
            'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'NaN', '10.0.0.1', '[1,5)', 'cross', '0001-01-01',
            '12:00+05:30', true, '50% of: ü'
        ), (2, 'NaN', NULL, NULL, NULL, '{}', 'null', '', NULL, -0.0, NULL, 'empty',
            NULL, NULL, NULL, NULL, '');
        INSERT INTO "Kinds" (id) VALUES (3)
    """,
    "mariadb": """
        CREATE TABLE Kinds (
            id int PRIMARY KEY, Amount decimal(30, 10), at timestamp NULL, naive datetime(6), span time,
            doc json, raw blob, big bigint unsigned, ratio double, mood enum('calm', 'cross'), day date,
            flag bit, note text, code uuid
        ) COMMENT 'One of each';
        INSERT INTO Kinds VALUES (
            1, 12345678901234567890.0000000010, '2024-10-27 02:30', '2024-02-29 23:59:59.999999', '-30:00:01',
            '{"a": [1, 2.5, null]}', x'00ff', 18446744073709551615, 0.1, 'cross', '1000-01-01', 1,
            '50% of: ü', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'
        );
        INSERT INTO Kinds (id) VALUES (3)
    """,
}
# Each value with its type, and a view of bytes without its address.
SHOWN = """
import pandas as pd, polars as pl, sqlalchemy as sa

def shown(value):
    if isinstance(value, pd.DataFrame):
        return [str(value.dtypes), *map(shown, value.itertuples(name=None))]
    if isinstance(value, pl.DataFrame):
        return [str(value.schema), *map(shown, value.rows())]
    if isinstance(value, list | tuple | sa.Row):
        return [type(value).__name__, *map(shown, value)]
    if isinstance(value, dict):
        return {key: shown(cell) for key, cell in value.items()}
    return repr((value.format, bytes(value)) if isinstance(value, memoryview) else value)
"""
WITH_AN_ENGINE = """
table = engine.dialect.identifier_preparer.quote("Kinds")
everything, inspector = f"SELECT * FROM {table} ORDER BY id", sa.inspect(engine)
reflected = sa.Table("Kinds", sa.MetaData(), autoload_with=engine)
bound = sa.text(f"SELECT id FROM {table} WHERE note LIKE '50% of:%' AND id IN :ids AND :text <> ''")
bound = bound.bindparams(sa.bindparam("ids", [1, 2], expanding=True))
with engine.connect() as connection:
    fetched = [
        connection.execute(sa.text(everything)).all(),
        connection.execute(bound, {"text": "\\\\'"}).all(),
        connection.execute(sa.select(reflected).order_by("id")).all(),
        connection.execute(sa.select(sa.func.count()).select_from(reflected)).scalar_one(),
        connection.execution_options(stream_results=True).exec_driver_sql("SELECT 1 AS a").mappings().all(),
    ]
    if engine.name == "postgresql":
        holding = sa.select(reflected.c.id).where(reflected.c.doc.contains({"a": [1]}))
        fetched.append(connection.scalars(holding).all())
found = shown([
    *fetched,
    pd.read_sql(everything, engine),
    pd.read_sql(f"SELECT count(*), sum(id), 'a'  FROM {table} WHERE id > %(n)s", engine, params={"n": 1}),
    pd.read_sql(f"SELECT id, note FROM {table} WHERE id < 0", engine),
    list(pd.read_sql(f"SELECT id FROM {table} ORDER BY id", engine, chunksize=2)),
    pd.read_sql_table("Kinds", engine, columns=["id", "at", "day", "doc", "mood"]),
    pl.read_database(f"SELECT id, at, naive, span, day, note FROM {table} ORDER BY id", engine),
    inspector.get_table_names(),
    inspector.default_schema_name,
    inspector.get_columns("Kinds"),
    inspector.get_pk_constraint("Kinds"),
    inspector.get_table_comment("Kinds"),
    inspector.has_table("nothing"),
    engine.dialect.server_version_info,
])
for wrong in (lambda: inspector.get_columns("nil"), lambda: engine.connect().execute(sa.text("SELECT nil"))):
    try:
        wrong()
    except sa.exc.SQLAlchemyError as error:
        found.append(type(error).__name__)
"""
WITH_A_CONNECTION = """
import psycopg, psycopg2
with connection.cursor() as cursor:
    cursor.execute('SELECT * FROM "Kinds" WHERE id < %s AND %s IS NOT NULL ORDER BY id', (3, 5))
    found = shown([cursor.fetchone(), cursor.fetchall(), cursor.rowcount, cursor.description[1].name])
found += shown([
    pd.read_sql('SELECT id, at, note FROM "Kinds" WHERE note LIKE \\'50%\\'', connection),
    pl.read_database('SELECT id, at, note FROM "Kinds" ORDER BY id', connection),
])
try:
    connection.cursor().execute("SELECT nil")
except (psycopg.errors.UndefinedColumn, psycopg2.errors.UndefinedColumn) as error:
    found.append(type(error).__name__)
"""


def in_both(model, source, **inputs):
    model.says(code(SHOWN + source))
    run = solve("Fetch it all.", "assert found", inputs, audit=False, review="never", max_iters=1)
    assert run.status == "passed", run.attempts[-1].failures
    with warnings.catch_warnings(action="ignore"):
        exec(SHOWN + source, inputs)
    return run.outputs["found"], inputs["found"]


@pytest.mark.parametrize(
    ("server", "driver"), [("postgres", None), ("postgres", "postgresql+psycopg2"), ("mariadb", None)]
)
def test_an_engine_gives_what_it_gives_in_the_kernel(model, request, server, driver):
    database = request.getfixturevalue(server)
    database.run(*KINDS[server].split(";"))
    zone = {"options": "-c timezone=Europe/Berlin"} if server == "postgres" else {}
    there, here = in_both(model, WITH_AN_ENGINE, engine=database.engine(driver, connect_args=zone))
    assert there == here


@pytest.mark.parametrize(
    ("driver", "options"),
    [
        (psycopg, {}),
        (psycopg, {"row_factory": psycopg.rows.namedtuple_row}),
        (psycopg2, {}),
        (psycopg2, {"cursor_factory": psycopg2.extras.RealDictCursor}),
    ],
)
def test_a_psycopg_connection_gives_what_it_gives_in_the_kernel(model, postgres, driver, options):
    postgres.run(*KINDS["postgres"].split(";"))
    connection = driver.connect(postgres.url("postgresql"), **options)
    there, here = in_both(model, WITH_A_CONNECTION, connection=connection)
    connection.close()
    assert there == here
