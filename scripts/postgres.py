"""Run a command beside a new PostgreSQL on loopback, which is deleted afterwards.

Usage: postgres.py COMMAND...

The command finds its address in FLIGHTS_DATABASE, as notebooks/database.ipynb does.
"""

import os
import sys
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from services import apt_install, can_install, conda_program, run

from tests.database_servers import PostgreSQL, program

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if not program("initdb"):
        if can_install():
            apt_install({"initdb": "postgresql"})
        else:
            os.environ["PATH"] += f":{Path(conda_program('initdb', 'postgresql')).parent}"
    with closing(PostgreSQL()) as server:
        sys.exit(run(sys.argv[1:], {"FLIGHTS_DATABASE": server.new_database().url("postgresql")}))
