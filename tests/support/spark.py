"""One real Spark for the whole test run, which is also a Spark Connect server."""

import shutil
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from support.loopback import reserved_port
from support.programs import require

# The tests' data is tiny, so compiling code for it and spreading it over tasks only costs time.
QUICK = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",  # VACUUM would list files in 10,000 tasks.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "1000",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseParallelGC",
}


def require_spark():
    require(shutil.which("java") and find_spec("pyspark") and find_spec("delta"), "Spark", "Java 17 or later")


@cache
def connect_url():
    return f"sc://127.0.0.1:{reserved_port()}"


def local_spark():
    """The session that the compute `spark_default` then uses too."""
    require_spark()
    from guzzle_magic.engines.spark.profile import SparkProfile
    from guzzle_magic.engines.spark.sessions import session_for

    server = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": connect_url().rpartition(":")[2],
    }
    # Two first starts would both download Delta's jars into one cache.
    with FileLock(Path(tempfile.gettempdir(), "guzzle-tests-spark.lock")):
        return session_for(SparkProfile(config=QUICK | server))
