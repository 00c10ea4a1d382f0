"""A compute profile: a file in `conf/instance/spark/`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.settings import ConfigFile
from guzzle_magic.errors import UsageError

DEFAULT_PROFILE = "spark_default"
SIZING = {
    "num_executors": "spark.executor.instances",
    "driver_memory": "spark.driver.memory",
    "driver_cores": "spark.driver.cores",
    "executor_memory": "spark.executor.memory",
    "executor_cores": "spark.executor.cores",
}
_TUNING = re.compile(
    r"""(driver|executor)\.(memory|memoryOverhead|cores|instances|maxResultSize) | dynamicAllocation\.\w+
      | default\.parallelism | sql\.adaptive\.[\w.]+
      | sql\.(shuffle\.partitions|autoBroadcastJoinThreshold|broadcastTimeout|files\.maxPartitionBytes)""",
    re.VERBOSE,
)
_AMOUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?([kmgt]?b?|m?s|min)|true|false", re.IGNORECASE)


class SparkProfile(ConfigFile):
    """Where Spark runs. With neither `remote` nor `master`: the notebook's session, or else a local one."""

    description: str = ""
    remote: str | None = Field(None, description="A Spark Connect URL, such as sc://host:15002.")
    master: str | None = Field(None, description="A master URL, such as local[4] or yarn.")
    num_executors: int | None = None
    driver_memory: str | None = None
    driver_cores: int | None = None
    executor_memory: str | None = None
    executor_cores: int | None = None
    config: Mapping[str, str] = Field({}, description="Further Spark settings.")

    asks: ClassVar = {"description": Ask(), "remote": Ask(), "master": Ask()}

    @property
    def settings(self) -> dict[str, str]:
        sizes = {setting: str(value) for key, setting in SIZING.items() if (value := getattr(self, key)) is not None}
        return {**self.config, **sizes}


def require_tuning(key: str, value: str) -> None:
    """Checks a caller's `guzzle.spark.KEY`. Most of Spark's settings can load code, name a server or change answers."""
    if key not in SIZING and not _TUNING.fullmatch(key):
        raise UsageError(
            f"guzzle.spark.{key} cannot be given with a call: only sizes and tuning settings can.",
            cure="Put it under `config` in a compute's file, and choose that with guzzle.spark.name.",
        )
    if not _AMOUNT.fullmatch(value):
        raise UsageError(f"guzzle.spark.{key} is '{value}'.", cure="Give a number, a size such as 4g, true or false.")
