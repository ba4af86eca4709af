"""Real PostgreSQL and MariaDB servers on loopback, and a new database on them for each test."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.servers import eventually

PASSWORD = "Vq7-tundra-93kx"
_NUMBERS = itertools.count()


def program(name):
    """Debian keeps servers off a user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


class DatabaseServer:
    """Its user `admin` may do anything."""

    def __init__(self):
        # Neither runs as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="agentnb-database-"))
        self._user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self.folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        subprocess.run(self.installing(), check=True, capture_output=True, **self._user)
        self.start()

    def start(self):
        with (log := self.folder / "log").open("wb") as file:
            self._process = subprocess.Popen(self.serving(), stdout=file, stderr=file, **self._user)
        eventually(lambda: self._process.poll() is not None or self._answers())
        assert self._process.poll() is None, log.read_text()

    def _answers(self):
        with suppress(Exception):
            return Database(self, self.first).run("SELECT 1")

    def stop(self):
        self._process.send_signal(self.stopping)
        self._process.wait(60)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        Database(self, self.first).run(f"CREATE DATABASE {(name := f'shop_{next(_NUMBERS)}')}")
        return Database(self, name)


class PostgreSQL(DatabaseServer):
    needs, driver, first, stopping = "initdb", "postgresql+psycopg", "postgres", signal.SIGINT
    at_work = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle'"

    def installing(self):
        (password := self.folder / "password").write_text(PASSWORD)
        options = ["--username=admin", f"--pwfile={password}", "--auth=scram-sha-256", "--encoding=UTF8"]
        return [program("initdb"), "--no-sync", "--no-locale", *options, self.folder / "data"]

    def serving(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-c", "timezone=UTC"]
        return [program("postgres"), "-D", self.folder / "data", *options]


class MariaDB(DatabaseServer):
    needs, driver, first, stopping = "mariadb-install-db", "mysql+pymysql", "mysql", signal.SIGTERM
    at_work = "SELECT info FROM information_schema.processlist WHERE db = database() AND info IS NOT NULL"

    def _options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]

    def installing(self):
        return [program("mariadb-install-db"), *self._options(), "--skip-test-db"]

    def serving(self):
        (admin := self.folder / "admin.sql").write_text(
            f"GRANT ALL ON *.* TO admin IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        )
        places = [f"--port={self.port}", f"--socket={self.folder}/socket", f"--init-file={admin}"]
        others = ["--bind-address=127.0.0.1", "--skip-name-resolve", "--character-set-server=utf8mb4"]
        return [program("mariadbd"), *self._options(), *places, *others, "--debug-no-sync"]


class Database:
    def __init__(self, server, name):
        self.server, self.name, self._engines = server, name, []

    def url(self, driver=None, user="admin"):
        return f"{driver or self.server.driver}://{user}:{PASSWORD}@127.0.0.1:{self.server.port}/{self.name}"

    def engine(self, driver=None, user="admin", **options):
        import sqlalchemy

        self._engines.append(sqlalchemy.create_engine(self.url(driver, user), **options))
        return self._engines[-1]

    def run(self, *statements):
        """Commit each, on a connection of its own. Return the rows of the last."""
        import sqlalchemy

        engine = sqlalchemy.create_engine(self.url(), poolclass=sqlalchemy.NullPool)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT", no_parameters=True) as own:
            for statement in statements:
                result = own.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else []

    def running(self):
        """The statements that the server is working on."""
        return [sql for (sql,) in self.run(self.server.at_work) if sql != self.server.at_work]

    def close(self):
        for engine in self._engines:
            engine.dispose()
