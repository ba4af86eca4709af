"""Statements travel on the sandbox's own channel, so each back end reaches a database with no network."""

from decimal import Decimal

SOURCE = """
import socket, sqlalchemy
quarters = sqlalchemy.text("SELECT seq, seq / 4 FROM seq_1_to_200000 WHERE seq > :least")
with engine.connect() as connection:
    result = [tuple(connection.execute(quarters, {"least": 1}).all()[-2])]
try:
    socket.create_connection(("127.0.0.1", port), 2)
except OSError:
    result.append("no network")
"""


def test_rows_come_through_the_kernel_and_the_server_stays_out_of_reach(box, mariadb):
    inputs = {"engine": mariadb.engine(), "port": mariadb.server.port}
    assert box.value(SOURCE, inputs=inputs) == [(199999, Decimal("49999.7500")), "no network"]
