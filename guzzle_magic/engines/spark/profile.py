"""A compute profile: a file in `conf/instance/spark/`."""

from __future__ import annotations

from collections.abc import Mapping

from pydantic import Field

from guzzle_magic.config.settings import File

DEFAULT_PROFILE = "spark_default"
SIZING = {
    "num_executors": "spark.executor.instances",
    "driver_memory": "spark.driver.memory",
    "driver_cores": "spark.driver.cores",
    "executor_memory": "spark.executor.memory",
    "executor_cores": "spark.executor.cores",
}


class SparkProfile(File):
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

    @property
    def settings(self) -> dict[str, str]:
        sizes = {setting: str(value) for key, setting in SIZING.items() if (value := getattr(self, key)) is not None}
        return {**self.config, **sizes}
