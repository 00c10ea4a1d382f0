"""Where this process runs."""

import os


def is_on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ
