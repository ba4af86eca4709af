"""Time the description of a live database of 5,000 tables, on each server."""

import itertools
from contextlib import closing

from speed_rows import Row, shown, typical

from agentnb.cell.task import Task
from agentnb.context import facts
from agentnb.settings import Settings
from tests.database_servers import MariaDB, PostgreSQL

TABLES, SECONDS = 5000, 2
WORDS = (
    "account address batch budget campaign claim contract coupon device employee "
    "invoice ledger parcel payment product refund route supplier ticket"
)
TASK = "From `engine`, the amount of the supplier invoice payments of each month."


def _definitions():
    """No two names form a series, so none can be folded. Each table has ten columns and two keys."""
    triples = list(itertools.permutations(WORDS.split(), 3))[-TABLES:]
    for before, words in itertools.pairwise([triples[0], *triples]):
        parts = ("name", "code", "note")
        texts = ", ".join(f"{word}_{part} varchar(40)" for word in words[1:] for part in parts)
        yield (
            f"CREATE TABLE {'_'.join(words)} (id int PRIMARY KEY, parent_id int, amount decimal(12, 2), "
            f"made_on date, {texts}, FOREIGN KEY (parent_id) REFERENCES {'_'.join(before)} (id))"
        )


def describing(_):
    return map(_on, (PostgreSQL, MariaDB))


def _on(kind):
    with closing(kind()) as server, closing(server.new_database()) as database:
        database.run(*_definitions())
        task, settings = Task(TASK, inputs={"engine": database.engine()}), Settings.load()
        seconds = typical(lambda: facts.for_code(task, settings), 3)
        text = facts.for_code(task, settings)["inputs"]["engine"]
    if "- supplier_invoice_payment: " not in text:
        raise SystemExit(f"The table that the task is about is not described:\n{text[:2000]}")
    return Row(
        f"describing {TABLES:,} tables, {kind.__name__}",
        shown(seconds),
        f"{len(text):,} characters",
        f"< {SECONDS} s, ≤ {facts.ALL_DATABASES:,} characters",
        seconds < SECONDS and len(text) <= facts.ALL_DATABASES,
    )
