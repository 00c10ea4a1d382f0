"""One real Spark for the whole test run."""

import shutil
from importlib.util import find_spec

from support.programs import require


def require_spark():
    require(shutil.which("java") and find_spec("pyspark") and find_spec("delta"), "Spark", "Java 17 or later")


def local_spark():
    """The session that the compute `spark_default` uses too."""
    require_spark()
    from guzzle_magic.engines.spark.sessions import session_for

    return session_for()
