"""Real Spark, in a kernel and in both sandboxes. Each JVM takes many seconds, so there are few tests."""

import importlib.util
import shutil
from pathlib import Path

import pytest

from tests.conftest import lacks, require
from tests.notebooks import read

EXAMPLE = Path(__file__).parents[2] / "notebooks/spark.ipynb"
SCORECARD = """
from pyspark.sql import functions as F

scorecard = (
    flights.where(F.col("arr_delay").isNotNull())
    .join(airlines, "carrier")
    .groupBy(F.col("name").alias("airline"))
    .agg(F.count("*").alias("n_flights"), F.avg((F.col("arr_delay") >= 15).cast("int")).alias("late_share"))
)
"""
SESSION = """
import os
from pyspark.sql import SparkSession
settings = {
    "spark.ui.enabled": "false", "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "Asia/Tokyo", "spark.own.key": "hunter2",
    "spark.sql.groupByOrdinal": "false", "spark.sql.own.key": "hunter2",
}
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
events = spark.sql('''
    select id, 'x' as text, timestamp'2024-01-01 09:00:00' as at, timestamp_ntz'2024-01-01 09:00:00' as wall,
    1.5 as price, map('k', array(id)) as nested from range(4)
''')
"""
TYPED = """
from pyspark.sql import functions as F
assert spark.conf.get("spark.own.key", None) is spark.conf.get("spark.sql.own.key", None) is None
assert spark.conf.get("spark.sql.groupByOrdinal") == "false"
out = spark.sql("select *, hour(at) as hour from {t}", t=events).withColumn("u", F.udf(abs, "long")("id"))
"""


@pytest.fixture(autouse=True)
def spark_is_installed(monkeypatch):
    if not (importlib.util.find_spec("pyspark") and shutil.which("java")):
        lacks("This needs pyspark and Java.")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")


def test_the_example_is_written_on_a_sample_and_checked_on_the_whole(kernel, model):
    cells = [cell for cell in read(EXAMPLE).cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    _, data, step, show = (cell.source for cell in cells)
    kernel.ok(data)
    model.says(SCORECARD)
    run = kernel.ok(step).run
    assert [w.message for w in run.warnings] == [
        "The sandbox had only 5,000 of the 336,776 rows of `flights`."
    ]
    assert (run.unbound, run.best.output, run.best.files) == (["scorecard"], "", [])
    assert "- arr_delay: int, e.g. 11, 20, 33" in model.prompt()
    assert "Insert the step's code" in kernel.ok(show).printed

    (inserted,) = kernel.ok("%agent insert").inserted
    kernel.ok(inserted)
    assert kernel.value("scorecard.groupBy().sum('n_flights').first()[0]") == "327346"
    assert "Frontier Airlines" in kernel.ok(show).printed
    assert "sums_to" in kernel.execute(inserted.replace(".isNotNull()", " > 0")).error


def test_spark_goes_in_and_comes_out_under_bubblewrap(kernel, model):
    require("bubblewrap")
    kernel.ok(SESSION)
    flags = "%%agent --sandbox bubblewrap --timeout 5min"
    model.says("out = events.selectExpr('int(text)')", TYPED)
    run = kernel.ok(f"{flags}\nAdd the hour, as `out`.\n---\nassert out.first().hour == 9").run
    assert "`spark`: pyspark" in model.prompt(0)
    assert "CAST_INVALID_INPUT" in model.prompt(1)
    assert ([attempt.passed for attempt in run.attempts], sorted(run.used)) == (
        [False, True],
        ["events", "spark"],
    )
    assert "The audit was skipped" in run.notes[0]
    assert kernel.value("out.sparkSession is spark, out.dtypes[:6] == events.dtypes") == "(True, True)"
    assert kernel.value("out.drop('hour', 'u').collect() == events.collect()") == "True"

    model.says("n = 1")
    kernel.ok("marked = events.withMetadata('id', {'unit': 'kg'})")
    assert "without the metadata of id" in kernel.execute(f"{flags} --offline\nCount marked.").printed
    kernel.ok("big = spark.range(10**8)")
    assert "Add `--sample N`" in kernel.execute(f"{flags} --max-input 1MB\nCount big.").error
    kernel.ok("os.environ['JAVA_HOME'] = '/nowhere'")
    kernel.ok("%agent stop")
    lacking = kernel.execute(f"{flags}\nCount events.")
    assert "the sandbox has no Java" in lacking.error
    assert (lacking.run.stop, lacking.run.attempts) == ("error", [])
