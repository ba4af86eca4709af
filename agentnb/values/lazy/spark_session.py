"""The SparkSession: the user's own in the kernel, and in the sandbox a local one that starts on need."""

import json
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentnb.values.introspect import is_a

VARIABLE = "AGENTNB_SANDBOX_SPARK"  # its settings as JSON; only a sandbox has it

# These change what a query gives. Of the others, only a word that is no credential leaves the kernel.
_SHARED = (
    *("spark.sql.session.timeZone", "spark.sql.ansi.enabled", "spark.sql.caseSensitive"),
    *("spark.sql.legacy.timeParserPolicy", "spark.sql.timestampType", "spark.sql.mapKeyDedupPolicy"),
)
_PLAIN_WORD = re.compile(r"(?i)true|false|legacy|corrected|exception|ansi|strict")
_OF_THE_CLUSTER = re.compile(r"spark\.sql\.(catalog|execution|artifact|codegen|adaptive|hive|streaming|ui)\b")
_FOLDER = Path("/tmp/.spark")  # hidden, so that its files do not count as written by the code
_SHORT_LIVED = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.maxResultSize": "0",
    "spark.local.dir": str(_FOLDER),
    "spark.sql.warehouse.dir": str(_FOLDER / "warehouse"),
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.execution.arrow.localRelationThreshold": "0",  # or every plan would hold all the rows
}
_JAVA_OPTIONS = (
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
    *(f"-Djava.io.tmpdir={_FOLDER}", f"-Duser.home={_FOLDER}", "-Duser.name=sandbox"),
    f"-Djdk.net.hosts.file={_FOLDER}/hosts",
)


class SparkUnavailable(Exception):
    pass


def is_session(value: object) -> bool:
    return any(is_a(value, f"pyspark.sql.{name}", "SparkSession") for name in ("session", "connect.session"))


def shared_settings(session: Any) -> dict[str, str]:
    chosen = {
        name: value
        for name, value in session.conf.getAll.items()
        if name.startswith("spark.sql.") and not _OF_THE_CLUSTER.match(name) and _PLAIN_WORD.fullmatch(value)
    }
    return chosen | {name: str(session.conf.get(name)) for name in _SHARED}


def current() -> Any:
    """Nothing that comes out of the sandbox can make the kernel start Spark."""
    from pyspark.sql import SparkSession

    if VARIABLE in os.environ and not SparkSession.getActiveSession():
        return _start(json.loads(os.environ[VARIABLE]))
    return SparkSession.active()


def _start(settings: dict[str, str]) -> Any:
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        raise SparkUnavailable("the sandbox has no Java; Spark needs 17 or later, on PATH or at JAVA_HOME")
    _FOLDER.mkdir(exist_ok=True)
    (_FOLDER / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    processors = settings["spark.default.parallelism"]
    os.environ.update(
        JAVA_TOOL_OPTIONS=" ".join([*_JAVA_OPTIONS, f"-XX:ActiveProcessorCount={processors}"]),
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    conf = SparkConf().setMaster(f"local[{processors}]").setAppName("sandbox")
    conf.setAll(list((_SHORT_LIVED | settings).items()))
    log = _FOLDER / "log"
    try:
        with _printing_to(log), warnings.catch_warnings(action="ignore"):
            gateway = launch_gateway(conf)
            # Hadoop would look its user up in /etc/passwd, which a sandbox lacks.
            users = gateway.jvm.org.apache.hadoop.security.UserGroupInformation
            users.setLoginUser(users.createRemoteUser("sandbox"))
            return SparkSession(SparkContext(conf=conf, gateway=gateway))
    except Exception as error:
        raise SparkUnavailable(_diagnosis(f"{log.read_text(errors='replace')}\n{error}")) from None


@contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    """The JVM inherits these descriptors, and what it logs is not the code's output."""
    saved = {number: os.dup(number) for number in (1, 2)}
    try:
        with path.open("wb") as file:
            for number in saved:
                os.dup2(file.fileno(), number)
        yield
    finally:
        for number, copy in saved.items():
            os.dup2(copy, number)
            os.close(copy)


def _diagnosis(log: str) -> str:
    causes = re.findall(r"(?m)^.*(?:Error|Exception)\b.*", log) or log.strip().split("\n")[-1:]
    return f"Spark did not start: {causes[0][:300]}"
