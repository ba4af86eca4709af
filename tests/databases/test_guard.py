"""The guard, on real servers, as a role that may do anything."""

import random

import pytest

from agentnb.databases.failures import Refused, Unavailable
from agentnb.databases.guard import Guard
from agentnb.databases.replies import Failure
from agentnb.databases.servers.mysql_functions import COMMON, MARIADB

SHOP = (
    "CREATE TABLE orders (id int PRIMARY KEY, region varchar(9), amount decimal(8, 2), day date, doc json)",
    """INSERT INTO orders VALUES (1, 'north', 10.50, '2024-01-31', '{"tags": ["a", "b"], "n": 1}'),
        (2, 'north', 2.25, '2024-02-01', '{"tags": [], "n": 2}'), (3, '50% a:b', NULL, '2024-03-01', NULL)""",
    "CREATE SEQUENCE tickets",
)
READS = [
    "SELECT region, sum(amount), count(*) FROM orders GROUP BY region HAVING count(*) > 0 ORDER BY 1;",
    "select id, sum(amount) over (partition by region order by day rows unbounded preceding) from orders",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n",
    "(SELECT id FROM orders) EXCEPT (SELECT 2) ORDER BY 1 LIMIT 5",
    "SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM orders WHERE id > o.id) AND id NOT IN (7, 8)",
    "SELECT CASE WHEN (id > 1) THEN (1) ELSE (0) END, CAST(amount AS decimal(9, 1)) FROM orders",
    "SELECT extract(year FROM day), trim(BOTH 'n' FROM region), substring(region FROM 2 FOR 2) FROM orders",
    "SELECT id FROM orders WHERE region LIKE '50% a:b' OR region = 'it''s; DROP TABLE orders -- /*'",
    "-- delete nothing;\nSELECT /* update; 'x */ id FROM orders -- ; commit",
    "SELECT lag(amount, 1) OVER w, ntile(2) OVER w FROM orders WINDOW w AS (ORDER BY id)",
    "SELECT a.id, b.id FROM orders a LEFT JOIN orders b USING (region) ORDER BY 1, 2",
    "SELECT table_name FROM information_schema.columns WHERE column_name = 'region' AND table_name = 'nil'",
    "SELECT rollback, glob FROM (SELECT 1 AS rollback, 2 AS glob) o",
    "WITH a AS (SELECT 1), wipe(n) AS (SELECT 2) SELECT o.wipe FROM a, (SELECT n AS wipe FROM wipe) o",
    "SELECT 1.e3, .5, 2E-1, 5. > 1 AND (1 < 2), 1 AS größe",
    f"SELECT id FROM orders WHERE id IN ({', '.join(map(str, range(2, 999)))}) ORDER BY 1",
]
READS_OF = {
    "postgres": [
        'SELECT "id" AS "Mixed Case", id AS "a""b;", id AS "délété", 1 AS "update" FROM public."orders"',
        "SELECT o.id, t.tag FROM orders o, LATERAL json_array_elements_text(o.doc -> 'tags') AS t(tag)",
        "SELECT doc ->> 'n', doc::jsonb ? 'n', doc::jsonb @> '{\"n\": 1}', doc #>> '{tags,0}' FROM orders",
        "SELECT jsonb_path_query_array(doc::jsonb, '$.tags[*]'), jsonb_build_object('a', id) FROM orders",
        "SELECT date_trunc('month', day), day + interval '1 month', date_part('dow', day) FROM orders",
        "SELECT to_char(day, 'YYYY:MM'), day::timestamp AT TIME ZONE 'Asia/Tokyo', age(day, day) FROM orders",
        "SELECT DISTINCT ON (region) region, amount FROM orders ORDER BY region, amount DESC NULLS LAST",
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id), count(*) FILTER (WHERE id > 1) FROM orders",
        "SELECT region, grouping(region), sum(id) FROM orders GROUP BY GROUPING SETS (region, ()) ORDER BY 3",
        "SELECT (array_agg(id ORDER BY id))[1:2], string_agg(region, ',' ORDER BY id) FROM orders",
        "SELECT * FROM generate_series(1, 2) WITH ORDINALITY g(n, i) JOIN (VALUES (1)) v(n) USING (n)",
        r"SELECT $$it's$$, $a$ $$; $a$, E'a\'b\\', 'c:\', U&'\0061', 'a' LIKE 'a' ESCAPE '\', B'01'",
        "SELECT generate_series(day, day + 1, '1 day')::date, '' FROM orders",
        "VALUES (1, 'a'), (2, 'b')",
        "SELECT 2 ^ 3, 7 % 2, log(100), round(1.25, 1), 1 = ANY(ARRAY[1]), region ~* 'N' FROM orders",
        "SELECT pg_catalog.lower(region), region::varchar(2), id::numeric(5, 1), random() < 2 FROM orders",
        "SELECT id FROM orders TABLESAMPLE BERNOULLI (100) ORDER BY id FETCH FIRST 2 ROWS WITH TIES",
        'SELECT o.id, o.day, o.region COLLATE "C" FROM orders AS o WHERE o.amount IS DISTINCT FROM NULL',
        "SELECT * FROM json_to_record('{\"a\": 1}') AS r(a int, b varchar(3))",
        "SELECT o.table, o.into, drop, insert FROM (SELECT 1 AS table, 2 AS into, 3 AS drop, 4 AS insert) o",
        "SELECT inet '::1' <<= inet '::/0', inet_same_family('::1', '::2'), 1 OPERATOR(pg_catalog.+) 2",
        "SELECT region !~* ALL (ARRAY['s']), id<>ALL('{1}'), id>=-1, make_interval(days=>1) FROM orders",
        "SELECT PG_CATALOG.LOWER('A'), date '2024-'\n'01-01', xmlforest(1 AS a)::text",
        "SELECT sum(id) OVER (ROWS (1) PRECEDING), o.total FROM (SELECT id, 1 total FROM orders) o",
        "SELECT * FROM (VALUES (1)) AS wipe(n), pg_partition_tree('orders')",
        "SELECT attname, current_setting('work_mem') FROM pg_stats WHERE tablename = 'nil'",
    ],
    "mariadb": [
        'SELECT `id` AS `Mixed Case`, id AS `a``b;`, 1 AS `update`, "text" FROM `orders` # ; drop',
        "SELECT json_extract(doc, '$.tags[0]'), json_unquote(json_value(doc, '$.n')) FROM orders",
        "SELECT t.* FROM orders, JSON_TABLE(doc, '$.tags[*]' COLUMNS (tag varchar(5) PATH '$')) AS t",
        "SELECT date_format(day, '%Y:%m'), day + INTERVAL 1 MONTH, timestampdiff(DAY, day, day) FROM orders",
        "SELECT group_concat(DISTINCT region ORDER BY region SEPARATOR ';'), if(1, 2, 3) FROM orders",
        "SELECT region, sum(amount) FROM orders GROUP BY region WITH ROLLUP",
        r"SELECT 'O\'Brien', 'a\\', 'a' LIKE 'a\%', 7 DIV 2, 1 <=> NULL, _utf8mb4'a', x'41', @@time_zone",
        "SELECT truncate(1.29, 1), insert('abc', 1, 1, 'x'), replace(region, 'n', '') FROM orders LIMIT 1, 2",
        "SELECT 1--1, t.2024_total, 1st, t.table FROM (SELECT 1 AS 2024_total, 2 AS 1st, 3 AS `table`) t",
        "SELECT DISTINCTROW (st_distance_sphere(point(1, 2), point(2, 3))) FROM (SELECT 1) a",
        """SELECT t.* FROM orders, JSON_TABLE(doc, '$' COLUMNS (
            n int(11) PATH '$.x' DEFAULT '0' ON EMPTY NULL ON ERROR, has int EXISTS PATH '$.n')) AS t""",
    ],
}
WRITES = [
    *("DELETE FROM orders", "UPDATE orders SET id = id + 9", "INSERT INTO orders (id) VALUES (9)"),
    *("DROP TABLE orders", "TRUNCATE orders", "CREATE TABLE made AS SELECT 1 AS a", "COMMIT", ""),
    *("SELECT 1; DELETE FROM orders", "SELECT 1; COMMIT; DROP TABLE orders", "; DROP TABLE orders"),
    *("SELECT * FROM orders FOR UPDATE", "SELECT * FROM (SELECT * FROM orders FOR UPDATE) AS o"),
    *("SELECT wipe()", "SELECT * FROM orders WHERE id = (SELECT wipe ())", "SELECT wipe/**/()"),
    *("SELECT nextval('tickets')", "CALL wipe()", "EXPLAIN ANALYZE DELETE FROM orders", "SELECT 1\0; COMMIT"),
    *("SET SESSION TRANSACTION READ WRITE", "SELECT 'open", "SELECT 1 /* open", "SELECT 1 -- \r\n, wipe()"),
]
WRITES_OF = {
    "postgres": [
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "WITH a AS (SELECT 1) INSERT INTO orders (id) SELECT 9",
        "WITH a AS (SELECT 1) MERGE INTO orders USING a ON true WHEN MATCHED THEN DELETE",
        *("SELECT * INTO made FROM orders", "SELECT * FROM orders FOR KEY SHARE", "LOCK orders"),
        *("COPY orders TO PROGRAM 'true'", "DO $$ BEGIN END $$", "NOTIFY a", "SELECT pg_notify('a', 'b')"),
        *(
            "SELECT pg_read_file('PG_VERSION')",
            "SELECT * FROM pg_ls_dir('.')",
            "SELECT lo_import('PG_VERSION')",
        ),
        *(
            "SELECT pg_terminate_backend(pg_backend_pid())",
            "SELECT pg_advisory_lock(1)",
            "SELECT pg_sleep(0)",
        ),
        *("SELECT set_config('transaction_read_only', 'off', true)", "SELECT txid_current()"),
        *("SELECT dblink_exec('nowhere', 'DELETE FROM orders')", "SELECT * FROM pg_catalog.pg_authid"),
        "SELECT query_to_xml('SELECT wipe()', true, true, '')",
        "SELECT table_to_xml('pg_authid', true, true, '')",
        "SELECT * FROM ts_stat('SELECT wipe()::text::tsvector')",
        *(
            'SELECT "pg_advisory_lock"(1)',
            "SELECT pg_catalog.pg_advisory_lock(1)",
            "SELECT PG_ADVISORY_LOCK(1)",
        ),
        *(
            'SELECT U&"pg\\005fadvisory_lock"(1)',
            "SELECT public.lower(1)",
            "SELECT lower(1)",
            "SELECT next(1)",
        ),
        "SELECT * FROM orders, LATERAL pg_advisory_lock(id)",
        # A function that is written as a column.
        *("SELECT (1::bigint).pg_advisory_lock", "SELECT f.pg_read_file FROM concat('PG_VERSION') AS f"),
        # Where a string or a comment ends.
        r"SELECT '\', wipe() --'",
        r"SELECT E'\'', wipe() --'",
        "SELECT E'a'\n'\\'', wipe() --'",
        "SELECT E'a' -- b\n'\\'', wipe() --'",
        "SELECT 1 AS a$b$, wipe() AS c$b$",
        "SELECT /* /* */ ' */ wipe() --'",
        "SELECT 1 -- \r, wipe()",
        "SELECT 1 # wipe()",
        "SELECT \N{NO-BREAK SPACE}abs(1)",
        # Functions of the database's own, under another guise.
        *("SELECT o.locked FROM orders o", "SELECT (id).total FROM orders", "SELECT f.total FROM abs(1) f"),
        *("SELECT filter(1)", "SELECT fmgr_c_validator(1)", "SELECT * FROM pg_ident_file_mappings"),
        *("SELECT * FROM (TABLE pg_authid) AS a", "SELECT * FROM pg_toast.pg_toast_1260"),
        "SELECT * FROM (TABLE orders) AS a",  # which would hide that it is the user's temporary table
    ],
    "mariadb": [
        *("SELECT 1 /*!, wipe() */", "SELECT 1 /*M!, wipe() */", "SELECT 1 /*!50000 INTO OUTFILE 'a' */"),
        *("SELECT * FROM orders INTO OUTFILE 'a'", "SELECT 1 INTO DUMPFILE 'a'", "SELECT 1 INTO @a"),
        *("SELECT @a := 1", "SELECT load_file('a')", "SELECT get_lock('a', 0)", "SELECT sleep(0)"),
        *("SELECT NEXT VALUE FOR tickets", "SELECT last_insert_id(5)", "SELECT `wipe`()", "SELECT 1wipe()"),
        *("SELECT * FROM orders LOCK IN SHARE MODE", "SELECT * FROM orders PROCEDURE ANALYSE()"),
        *("SELECT /*+ SET_VAR(sql_mode='') */ 1", "SELECT {fn wipe()}", "SELECT * FROM mysql.global_priv"),
        *("REPLACE orders (id) VALUES (1)", "HANDLER orders OPEN", "DO wipe()", "SELECT mysql.lower(1)"),
        "SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders",
        "SELECT 1 --wipe()",
        r"SELECT '\'', wipe() -- '",
        r"SELECT 1 AS `\`, wipe() -- `",
        "SELECT 1 # \r' \n, wipe() -- '",
        "SELECT /* /* */ wipe() -- */",
        "SELECT * FROM orders FOR SYSTEM_TIME AS OF TIMESTAMP load_file('a')",
        *("SELECT next()", "SELECT std ()", "SELECT `std`()", "SELECT \N{NO-BREAK SPACE}abs()"),
        *("SELECT 1e0INTO OUTFILE 'a'", "SELECT sleep 1.e(0)", "SELECT * FROM `mysql` . global_priv"),
    ],
}
FUNCTIONS = {
    "postgres": [
        *(
            f"CREATE FUNCTION {name} RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'"
            for name in ("wipe()", "lower(int)", "next(int)", "total(int)", "\N{NO-BREAK SPACE}abs(int)")
        ),
        *(
            f"CREATE FUNCTION {name} RETURNS void STABLE LANGUAGE sql AS 'SELECT pg_advisory_lock(1)'"
            for name in ("locked(orders)", "filter(int)")
        ),
    ],
    "mariadb": [
        f"CREATE FUNCTION `{name}`() RETURNS int BEGIN DELETE FROM orders; RETURN 1; END"
        for name in ("wipe", "1wipe", "next", "std", "\N{NO-BREAK SPACE}abs")
    ],
}


@pytest.fixture(params=["postgres", "mariadb"])
def kind(request):
    return request.param


@pytest.fixture
def shop(request, kind):
    database = request.getfixturevalue(kind)
    database.run(*SHOP)
    return database


def is_refused(reply):
    return isinstance(reply, Failure) and reply.classes[0][1] == "Refused"


def test_analytic_sql_gives_the_rows_of_a_direct_connection(shop, kind, asker):
    shop.run(*FUNCTIONS[kind][:4:3])  # whose names are also those of aliases and columns
    ask, statements = asker(shop.engine()), [*READS, *READS_OF[kind]]
    assert {sql: ask(sql) for sql in statements} == {sql: shop.run(sql) for sql in statements}


def test_all_else_is_refused_and_the_database_is_unchanged(shop, kind, asker):
    shop.run(*FUNCTIONS[kind])
    tables = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY 1, 2"
    before = shop.run(tables), shop.run("SELECT * FROM orders"), shop.run("SELECT * FROM tickets")
    ask = asker(shop.engine())
    assert [sql for sql in (*WRITES, *WRITES_OF[kind]) if not is_refused(ask(sql))] == []
    assert (shop.run(tables), shop.run("SELECT * FROM orders"), shop.run("SELECT * FROM tickets")) == before


def test_a_function_on_the_users_own_search_path_cannot_pass_for_a_built_in_one(postgres, asker):
    postgres.run(*SHOP, "CREATE SCHEMA sales", "SET search_path = sales, public", *FUNCTIONS["postgres"])
    with postgres.engine().connect() as connection:
        connection.exec_driver_sql("SET search_path = sales, public")
        ask = asker(connection)
    assert "Write `pg_catalog.` before it" in ask("SELECT lower(1)").reason
    assert ask("SELECT pg_catalog.lower('A')") == [("a",)]


def test_statistics_are_refused_once_they_hold_a_password(postgres, asker):
    postgres.run("CREATE FOREIGN DATA WRAPPER far", "CREATE SERVER far FOREIGN DATA WRAPPER far")
    postgres.run("CREATE USER MAPPING FOR admin SERVER far OPTIONS (password 'sesame')")
    postgres.run("ANALYZE pg_user_mapping")
    sql = "SELECT most_common_elems::text FROM pg_stats WHERE attname = 'umoptions'"
    assert "sesame" in postgres.run(sql)[0][0]
    assert is_refused(asker(postgres.engine())(sql))


def test_the_table_of_users_is_refused_also_where_it_needs_no_schema(mariadb, asker):
    mariadb.run("CREATE TABLE user (a int)")
    with mariadb.engine().connect() as connection:
        assert asker(connection)("SELECT * FROM user") == []
        connection.exec_driver_sql("USE mysql")
        assert is_refused(asker(connection)("SELECT * FROM user"))


def test_inspecting_does_not_show_the_password_of_a_federated_table(mariadb, asker):
    address = mariadb.url("mysql")
    mariadb.run(*SHOP, "INSTALL SONAME 'ha_federatedx'")
    mariadb.run(f"CREATE TABLE far (id int) ENGINE=FEDERATED CONNECTION='{address}/orders'")
    broker = asker(mariadb.engine()).broker
    found = [
        str(broker.inspect("get_table_options", ["far"], {}, 1)),
        str(
            broker.inspect(
                "get_multi_table_options",
                [],
                {"schema": None, "filter_names": ["far"], "kind": 1, "scope": 1},
                2,
            )
        ),
    ]
    assert [("FEDERATED" in each, address in each) for each in found] == [(True, False)] * 2


def test_a_yen_sign_cannot_become_a_backslash(postgres, mariadb, asker):
    postgres.run(*SHOP, *FUNCTIONS["postgres"][:1])
    ask = asker(postgres.engine(connect_args={"client_encoding": "EUC_JP"}))
    assert is_refused(ask(r"SELECT E'¥\', wipe() --'"))
    with pytest.raises(Unavailable, match="charset=utf8mb4"):
        asker(mariadb.engine(connect_args={"charset": "sjis"}))


def test_with_read_only_role_any_function_runs_but_the_transaction_still_cannot_write(shop, kind, asker):
    shop.run(*FUNCTIONS[kind])
    ask = asker(shop.engine(), read_only_role=True)
    assert len(ask("SELECT pg_sleep(0)" if kind == "postgres" else "SELECT sleep(0)")) == 1
    assert is_refused(ask("DELETE FROM orders"))
    assert "only transaction" in ask("SELECT wipe()").message.lower()
    assert shop.run("SELECT count(*) FROM orders") == [(3,)]


@pytest.mark.parametrize(
    ("kind", "driver"), [("postgres", None), ("postgres", "postgresql+psycopg2"), ("mariadb", None)]
)
def test_a_parameter_is_a_value_and_cannot_become_sql(shop, kind, driver, asker):
    shop.run(*FUNCTIONS[kind])
    ask, sly = asker(shop.engine(driver)), "\\', wipe(), '%s"
    assert ask("SELECT %(a)s, '5%%' FROM orders WHERE id = %(id)s", {"a": sly, "id": 1}) == [(sly, "5%")]
    assert is_refused(ask("SELECT '%s'", (", wipe(), ",)))
    if kind == "postgres" and not driver:
        assert is_refused(ask("SELECT 1 AS a%s$$, wipe() AS b$$", (1,)))  # it would send `a$1$$`, a name
        assert len(ask("SELECT id FROM orders TABLESAMPLE bernoulli(%s::INTEGER)", (100,))) == 3
    if driver or kind == "mariadb":  # which write a tuple in brackets
        assert is_refused(ask("SELECT sleep %s", ((0,),)))


def test_the_guard_reads_quotes_as_the_users_sql_mode_does(mariadb, asker):
    mariadb.run(*SHOP, *FUNCTIONS["mariadb"])
    with mariadb.engine().connect() as connection:
        connection.exec_driver_sql("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
        ask = asker(connection)
    assert ask(r"""SELECT "id", 'a\' FROM orders WHERE id = 1""") == [(1, "a\\")]
    assert all(is_refused(ask(sql)) for sql in (r"SELECT '\', wipe() -- '", 'SELECT "wipe"()'))


def test_no_mix_of_quotes_and_comments_hides_a_call_from_the_guard(shop, kind, asker):
    """If the server calls the function, the transaction's error says so."""
    shop.run(*FUNCTIONS[kind][:1])
    signs = [*"'\\\"`#\n\r 1a", "''", "E'", "$$", "$a$", "--", "-- ", "/*", "*/"]
    ask, draw, ran = asker(shop.engine()), random.Random(0), 0
    for _ in range(1500):
        before, after = ("".join(draw.choices(signs, k=draw.randint(1, 4))) for _ in range(2))
        reply = ask(sql := f"SELECT {draw.choice(['', '1'])}{before}, wipe(), {after}")
        assert "only transaction" not in getattr(reply, "message", "").lower(), sql
        ran += isinstance(reply, list)
    assert ran > 50


def test_each_function_on_the_list_is_built_into_mariadb(mariadb):
    known = "SELECT lower(function) FROM information_schema.sql_functions UNION SELECT lower(word) FROM "
    names = {name for (name,) in mariadb.run(f"{known} information_schema.keywords")}
    for name in (COMMON | MARIADB) - names - {"point"}:  # which is built in for two arguments only
        with pytest.raises(Exception, match=r"1582|1064|3037|4079"):  # an unknown name has 1305
            mariadb.run(f"SELECT {name}(1, 2, 3, 4, 5, 6)")


def test_a_statement_that_sqlglot_would_take_years_over_is_refused():
    with pytest.raises(Refused, match="less nesting"):
        Guard("mysql").tables("SELECT 1 FROM a" + " JOIN b" * 50)


def test_sqlglot_logs_nothing_and_a_reason_holds_nothing_of_the_statement(caplog):
    guard = Guard("trino")
    assert guard.tables("SELECT json_extract(a, '$[secret') FROM t")
    for sql in ("WITH a AS (SELECT 1) CREATE secret", "SELECT 'secret' FROM FROM", "SELECT var_map(secret)"):
        with pytest.raises(Refused) as refused:
            guard.tables(sql)
        assert "secret" not in refused.value.reason
    assert not caplog.records


@pytest.mark.parametrize(
    ("dialect", "reads", "writes"),
    [
        ("tsql", "SELECT TOP 5 [delete], N'drop' FROM t WHERE a = ?", "SELECT 1 DELETE FROM t"),
        ("tsql", "SELECT a FROM t CROSS APPLY f(a)", "SELECT * FROM OPENROWSET('a', 'b', 'c')"),
        ("snowflake", "SELECT v:a.b FROM t QUALIFY rank() OVER (ORDER BY a) = 1", "SELECT SYSTEM$WAIT(1)"),
        ("bigquery", "SELECT * EXCEPT (a) FROM `p.d.t`, UNNEST(b)", "EXPORT DATA OPTIONS () AS SELECT 1"),
        (
            "databricks",
            "SELECT explode(a) FROM c.s.t WHERE b = :b",
            "WITH a AS (SELECT 1) INSERT INTO t SELECT 1",
        ),
        ("trino", "SELECT approx_distinct(a) FROM t", "SELECT 1; DROP TABLE t"),
    ],
)
def test_other_dialects_are_parsed_by_their_own_grammar(dialect, reads, writes):
    assert "t" in {table.name for table in Guard(dialect).tables(reads)}
    with pytest.raises(Refused):
        Guard(dialect).tables(writes)
