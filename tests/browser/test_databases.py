"""A step on a real PostgreSQL, with a live kernel."""

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button, unfold
from tests.servers import eventually

CELL = "%%agent --no-audit --timeout 10min\nCount the orders in `engine`, as `n`.\n---\nassert n == 3"
COUNT = "SELECT count(*) FROM orders"
SLOW = "SELECT count(*) FROM generate_series(1, 1e6::int) a, generate_series(1, 1e6::int) b"


def counting(sql):
    return f"import pandas as pd\nn = int(pd.read_sql({sql!r}, engine).iloc[0, 0])"


def test_statements_are_listed_and_stop_ends_one_on_the_server(open_notebook, model, postgres):
    postgres.run("CREATE TABLE orders AS SELECT generate_series(1, 3) AS id")
    model.says(counting('SELECT "<b>n</b>" FROM orders'), counting(SLOW), counting(COUNT))
    connect = f"{LOAD}\nimport sqlalchemy\nengine = sqlalchemy.create_engine({postgres.url()!r})"
    notebook = open_notebook(connect, CELL)
    cell = notebook.cells.nth(1)
    lists = cell.locator(".agentnb-attempt > details", has_text="SQL statement")
    notebook.run_all()
    expect(lists.locator(".agentnb-error")).to_contain_text('column "<b>n</b>" does not exist')  # still live

    eventually(lambda: any("generate_series" in sql or "FETCH" in sql for sql in postgres.running()))
    button(cell, "Stop").click()
    expect(cell.locator(".agentnb-run")).to_contain_text("Interrupted")
    eventually(lambda: not postgres.running())
    expect(lists.last.locator(".agentnb-code")).to_have_text(SLOW)
    expect(lists.last.locator(".agentnb-error")).to_contain_text("cancelled on the server")

    notebook.run(1)
    expect(cell.locator(".agentnb-run .agentnb-costs")).to_contain_text("ran 1 statement")
    unfold(cell)
    expect(lists.locator(".agentnb-code")).to_be_hidden()
    lists.get_by_text("1 SQL statement · 1 row").click()
    expect(lists.locator(".agentnb-code")).to_be_visible()
    expect(lists.locator(".agentnb-code")).to_have_text(COUNT)
