import os
import shutil
import sys
import uuid
from importlib import import_module
from importlib.util import find_spec

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.conftest import lacks
from tests.database_servers import PostgreSQL

IN_MEMORY = ["pandas", "polars", "pyarrow"]
LAZY = ["polars lazy", "duckdb"]
SPARK = pytest.param("spark", marks=[pytest.mark.heavy, pytest.mark.matrix])
IBIS = ["ibis memtable", pytest.param("ibis postgres", marks=pytest.mark.heavy)]
# For a test that reaches code of Spark's own. Those are in one file, since each worker starts its own JVM.
always_on_spark = pytest.mark.parametrize(
    "kind", [*IN_MEMORY, *LAZY, pytest.param("spark", marks=pytest.mark.heavy), *IBIS], indirect=True
)


def library(name):
    if not find_spec(name):
        (pytest.skip if os.environ.get("TEST_OLDEST") else lacks)(f"{name} is not installed.")
    return import_module(name)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    library("pyspark")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        lacks("Spark needs Java.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
        # On tables of a few rows, planning and compiling take all the time.
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    return import_module("pyspark.sql").SparkSession.builder.config(map=settings).getOrCreate()


class Kind:
    """Makes tables of one kind from columns, or from an Arrow table."""

    def __init__(self, name, request):
        self.name = name
        self.is_lazy = name not in IN_MEMORY
        self.has_order = name in (*IN_MEMORY, "polars lazy")
        # Neither zone is the machine's or a test's, so a time that is read in the wrong one shows.
        if name == "duckdb":
            self.connection = library("duckdb").connect(config={"threads": 1})
            self.connection.execute("SET TimeZone = 'America/Lima'").fetchall()
        if name == "spark":
            self.session = request.getfixturevalue("spark").newSession()
            self.session.conf.set("spark.sql.session.timeZone", "America/Lima")
        if name == "ibis postgres":
            database = request.getfixturevalue("database_server")(PostgreSQL).new_database()
            self.connection = library("ibis").connect(database.url("postgres"))
            request.addfinalizer(self.connection.disconnect)

    def __call__(self, columns):
        table = pa.table(columns)
        match self.name:
            case "pandas":
                return table.to_pandas() if table.num_columns else pd.DataFrame()
            case "polars":
                return pl.from_arrow(table)
            case "polars lazy":
                return pl.from_arrow(table).lazy()
            case "duckdb":
                return self.connection.from_arrow(table)
            case "spark":
                types = import_module("pyspark.sql.pandas.types")
                schema = types.from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
                return self.session.createDataFrame(table, schema)
            case "ibis memtable":
                return library("ibis").memtable(table)
            case "ibis postgres":  # where Ibis can declare no finer interval than seconds
                fields = [
                    f.with_type(pa.duration("s")) if f.type == pa.duration("us") else f for f in table.schema
                ]
                return self.connection.create_table(f"t{uuid.uuid4().hex}", table.cast(pa.schema(fields)))
        return table


@pytest.fixture(scope="session")
def kind_named(request):
    made = {}
    return lambda name: made.get(name) or made.setdefault(name, Kind(name, request))


@pytest.fixture(params=[*IN_MEMORY, *LAZY, SPARK, *IBIS])
def kind(request, kind_named):
    return kind_named(request.param)


@pytest.fixture(params=[*LAZY, SPARK])
def lazy(request, kind_named):
    return kind_named(request.param)
