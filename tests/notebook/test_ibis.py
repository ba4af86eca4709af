"""An Ibis table on a real PostgreSQL, in a kernel."""

from pathlib import Path

import pytest

from tests.database_servers import PASSWORD
from tests.notebooks import LOAD, agentnb, read, write

ORDERS = """
CREATE TABLE orders AS SELECT n AS id, (ARRAY['north', 'south'])[1 + n % 2] AS "Region",
2.5::numeric(10, 2) * (n % 3) AS total, gen_random_uuid() AS key FROM generate_series(1, 3000) n
"""
CONNECT = "import ibis, os\ncon = ibis.connect(os.environ['SHOP'])\norders = con.table('orders')"
STEP = """%%agent --sample 100
From orders, the total of each region, as `revenue`.
---
expect(revenue).unique("Region").totals_match(orders, "total", by="Region")"""
CHECK = """%%check
paid = orders.filter(orders.total > 0)
---
expect(paid).rows(2000).references(con.table("orders"), "key")"""


def test_a_step_is_written_on_a_sample_and_then_runs_in_the_database(kernel, model, postgres, monkeypatch):
    pytest.importorskip("ibis")
    postgres.run(ORDERS)
    monkeypatch.setenv("SHOP", url := postgres.url("postgres"))
    kernel.ok(f"import os; os.environ['SHOP'] = {url!r}")
    kernel.ok(CONNECT)
    model.says("revenue = orders.group_by('Region').agg(total=orders.total.sum())")
    first = kernel.ok(STEP)
    assert [warning.kind for warning in first.run.warnings] == ["sampled"]
    assert first.run.strength
    assert "must also run on postgres" in model.prompt()
    assert "- Region: string, e.g. 'south', 'north'" in model.prompt()

    kernel.ok(*kernel.ok("%agent insert").inserted)
    assert (
        kernel.value("revenue.get_backend() is con, float(revenue.total.sum().execute())") == "(True, 7500.0)"
    )
    kernel.ok(CHECK)

    postgres.run("""UPDATE orders SET "Region" = 'NORTH' WHERE id < 1000""")
    whole = kernel.ok(STEP.replace("--sample 100", "--no-audit"))
    assert [warning.kind for warning in whole.run.warnings] == ["drift"]
    assert kernel.value("int(orders.join(revenue, 'Region').count().execute())") == "3000"
    assert len(model.requests) == 1
    stored = [path.read_text() for path in Path(".agentnb").rglob("*.json")]
    assert stored
    assert PASSWORD not in str([model.requests, first.messages, whole.messages, stored])

    path = write("shop.ipynb", LOAD, CONNECT, STEP, CHECK)
    assert agentnb("export", path, "-o", "plain.ipynb").exit_code == 0
    namespace = {}
    for cell in read("plain.ipynb").cells:
        exec(cell.source, namespace)
    assert namespace["revenue"].count().execute() == 3
    namespace["con"].disconnect()
