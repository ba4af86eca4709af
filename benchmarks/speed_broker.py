"""What a statement pays for passing through the broker, against the kernel's own `read_sql` on PostgreSQL."""

from contextlib import closing
from statistics import median

from speed_rows import Row, passing, within

from tests.database_servers import PostgreSQL

TABLE = """
    CREATE TABLE orders AS SELECT
        id, 'shop ' || id % 1000 AS shop, (id % 10000 / 100.0)::numeric(10, 2) AS amount, random() AS score,
        timestamptz '2020-01-01' + id * interval '1 minute' AS placed, date '2020-01-01' + id % 900 AS due
    FROM generate_series(1, 1000000) AS id;
    ALTER TABLE orders ADD PRIMARY KEY (id)
"""
# The same code runs on both sides. Each statement differs, so that none gets an earlier one's answer.
TIMING = """
import time
import pandas as pd
connection, times = engine.connect(), []
for turn in range({turns}):
    started = time.perf_counter()
    sql = f"SELECT * FROM orders WHERE {condition}"
    {call}
    times.append(time.perf_counter() - started)
"""
READ_SQL, EXECUTE = "pd.read_sql(sql, engine)", "connection.exec_driver_sql(sql).all()"


def statements(model):
    with closing(PostgreSQL()) as server, closing(server.new_database()) as database:
        database.run(TABLE, "VACUUM ANALYZE orders")
        engine = database.engine()

        def both(**filling):
            model.says(source := TIMING.format(**filling))
            given = {"engine": engine}
            run = passing(f"Time {filling}.", "assert times", given, timeout=600, review="never")
            exec(source, here := {"engine": engine})
            here["connection"].close()
            return median(run.outputs["times"]), median(here["times"])

        ours, theirs = both(turns=3, condition="id > -{turn}", call=READ_SQL)
        yield within(
            "A million rows of six types through the broker, against the kernel's own", ours, theirs, 1.5
        )
        for way, call in [
            ("`execute`", EXECUTE),
            ("`read_sql`, with its watch for drift", READ_SQL),
        ]:
            rounds = [both(turns=100, condition="id = {turn}", call=call) for _ in range(7)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            added = (ours - theirs) * 1000
            measured = f"{ours * 1000:.1f} ms against {theirs * 1000:.1f} ms"
            yield Row(f"A small statement, by {way}", measured, f"adds {added:.1f} ms", "< 5 ms", added < 5)
