"""Finds or starts a Spark session, or says in one sentence why there is none."""

from __future__ import annotations

import os
import shutil
import sys
import threading
from importlib.util import find_spec
from typing import Any

from guzzle_magic.engines.spark.profile import SparkProfile
from guzzle_magic.errors import GuzzleError
from guzzle_magic.scratch import scratch_folder

_starting = threading.Lock()
_remote_sessions: dict[str, Any] = {}

_LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    # Spark's defaults of 200 and 50 tasks suit a cluster, and make every small step slow on one machine.
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.databricks.delta.snapshotPartitions": "1",
}
_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "FATAL",
}


def is_on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def active_session() -> Any | None:
    """The session that the notebook or program already has. Never starts one."""
    if "pyspark.sql" not in sys.modules:
        return None
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def why_no_local_spark() -> str | None:
    """The cure, if a local session cannot be started."""
    if not (find_spec("pyspark") and find_spec("delta")):
        return "Install guzzle-magic with its `spark` extra."
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        return "Install Java 17 or 21, and put it on PATH or set JAVA_HOME."
    return None


def session_for(profile: SparkProfile | None = None) -> Any:
    profile = profile or SparkProfile()
    with _starting:
        if profile.remote:
            return _connect(profile.remote)
        return active_session() or _start(profile)


def _connect(url: str) -> Any:
    raise NotImplementedError


def _start(profile: SparkProfile) -> Any:
    if cure := why_no_local_spark():
        raise GuzzleError("Spark cannot start.", cure=cure)
    from delta import configure_spark_with_delta_pip
    from pyspark.sql import SparkSession

    master = profile.master or "local[*]"
    local = _LOCAL_SETTINGS | {"spark.sql.warehouse.dir": str(scratch_folder() / "warehouse")}
    settings = _SETTINGS | (local if master.startswith("local") else {}) | profile.settings
    builder = SparkSession.builder.master(master).appName("guzzle-magic").config(map=settings)
    return configure_spark_with_delta_pip(builder).getOrCreate()
