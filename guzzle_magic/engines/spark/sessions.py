"""Finds or starts a Spark session, and gives it a run's settings for as long as the run lasts."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from guzzle_magic.engines.spark.profile import SparkProfile
from guzzle_magic.errors import GuzzleError
from guzzle_magic.storage.scratch import scratch_folder

_starting = threading.Lock()
_remote_sessions: dict[str, Any] = {}

_INSTALL = "Install guzzle-magic with its `spark` extra."
_LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    # Spark's defaults of 200 and 50 tasks suit a cluster, and make every small step slow on one machine.
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.databricks.delta.snapshotPartitions": "1",
    # One merge generates more than the default of 100 classes, so each run would compile them all again.
    "spark.sql.codegen.cache.maxEntries": "2000",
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
        return _INSTALL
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
    if url not in _remote_sessions:
        address = urlsplit(url.partition(";")[0])
        try:
            # The client would go on retrying a dead address for ten minutes.
            socket.create_connection((address.hostname, address.port or 15002), timeout=10).close()
            from pyspark.sql.connect.session import SparkSession

            _remote_sessions[url] = SparkSession.builder.remote(url).create()
            # While the client is open, leftover checkpoints call the server as Python shuts down, and hang.
            atexit.register(_remote_sessions[url].client.close)
        except ImportError as error:
            raise GuzzleError("Spark Connect's client is missing.", cure=_INSTALL) from error
        except (OSError, ValueError) as error:
            what = f"No Spark Connect server answers at {address.netloc}."
            raise GuzzleError(what, cure="Start the cluster, or correct `remote` in the compute's file.") from error
    return _remote_sessions[url]


def _start(profile: SparkProfile) -> Any:
    if cure := why_no_local_spark():
        raise GuzzleError("Spark cannot start.", cure=cure)
    from delta import configure_spark_with_delta_pip
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    master = profile.master or "local[*]"
    if master.startswith("local"):  # Otherwise Python workers start as whichever python3 is on PATH.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    local = _LOCAL_SETTINGS | {"spark.sql.warehouse.dir": str(scratch_folder() / "warehouse")}
    settings = _SETTINGS | (local if master.startswith("local") else {}) | profile.settings
    builder = SparkSession.builder.master(master).appName("guzzle-magic").config(map=settings)
    if not any("delta" in settings.get(key, "") for key in ("spark.jars", "spark.jars.packages")):
        builder = configure_spark_with_delta_pip(builder, settings.get("spark.jars.packages", "").split() or None)
    log = scratch_folder() / "spark.log"
    try:
        with _jvm_writing_to(log):
            return builder.getOrCreate()
    except (PySparkException, Py4JError) as error:
        raise _why_it_did_not_start(f"{log.read_text(errors='replace')}\n{error}") from error


@contextmanager
def _jvm_writing_to(log: Path) -> Iterator[None]:
    """The JVM keeps the streams that it starts with. Its chatter would spoil results and `--json`."""
    sys.stdout.flush()
    originals = [os.dup(stream) for stream in (1, 2)]
    try:
        with log.open("wb") as file:
            for stream in (1, 2):
                os.dup2(file.fileno(), stream)
            yield
    finally:
        for stream, original in enumerate(originals, 1):
            os.dup2(original, stream)
            os.close(original)


def _why_it_did_not_start(log: str) -> GuzzleError:
    if re.search("unresolved dependency|download failed|Jar .* not found|jar.* does not exist", log, re.IGNORECASE):
        cure = "Let this machine reach Maven Central once, or give the compute `config: {spark.jars: ...}` with them."
        return GuzzleError("Spark cannot fetch Delta's jars.", cure=cure)
    if "UnsupportedClassVersionError" in log:
        return GuzzleError("Spark cannot start on this Java.", cure="Install Java 17 or 21, and set JAVA_HOME to it.")
    reasons = re.findall(r"(?:Exception|Error)\b[: ]+(.+)", log) or log.strip().splitlines()
    return GuzzleError(f"Spark cannot start: {reasons[0].rstrip('.')}.", cure="Check the compute's settings.")


# Serverless hides these settings.
_WHERE_ALLOWED = {
    "spark.sql.sources.default": "delta",
    "spark.sql.sources.partitionOverwriteMode": "STATIC",
    # The checks make long methods, which the JVM would interpret rather than compile.
    "spark.sql.codegen.hugeMethodLimit": "8000",
}
_changing = threading.Condition()


@dataclass
class _Override:
    timezone: str
    runs: int = 0
    originals: dict[str, str] = field(default_factory=dict)


_overrides: dict[int, _Override] = {}


@contextmanager
def settings_for_run(spark: Any, timezone: str) -> Iterator[None]:
    """Applies the settings that results depend on to a shared session, and restores the user's afterwards."""
    key = id(spark)
    with _changing:
        # Runs in different time zones cannot share a session at the same moment.
        _changing.wait_for(lambda: key not in _overrides or _overrides[key].timezone == timezone)
        override = _overrides[key] = _overrides.get(key) or _Override(timezone, originals=_apply(spark, timezone))
        override.runs += 1
    try:
        yield
    finally:
        with _changing:
            override.runs -= 1
            if not override.runs:
                del _overrides[key]
                _changing.notify_all()
                for name, value in override.originals.items():
                    spark.conf.set(name, value)


def _apply(spark: Any, timezone: str) -> dict[str, str]:
    originals = {}

    def change(name: str, value: str) -> None:
        if (original := spark.conf.get(name)) != value:
            spark.conf.set(name, value)
            originals[name] = original

    change("spark.sql.session.timeZone", timezone)
    change("spark.sql.ansi.enabled", "true")
    for name, value in _WHERE_ALLOWED.items():
        with suppress(Exception):
            change(name, value)
    return originals
