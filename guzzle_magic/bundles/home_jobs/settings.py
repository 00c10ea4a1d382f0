"""The model of `conf/databricks-jobs.yml`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from guzzle_magic.bundles.columns import addresses, comma_list, project_name, time_zone
from guzzle_magic.bundles.cron import to_quartz
from guzzle_magic.bundles.settings import BundleTarget
from guzzle_magic.config.model import KeyPath, Model, Names
from guzzle_magic.config.settings import ConfigFile, RepositorySettings

SETTINGS_FILE = "conf/databricks-jobs.yml"


class Compute(Model):
    """Serverless, unless it names a cluster or describes one."""

    environment_version: str = Field("4", description="Of serverless compute.")
    cluster_id: str | None = Field(None, description="An existing cluster.")
    spark_version: str | None = Field(None, description="With node_type_id, a new cluster for each run.")
    node_type_id: str | None = None
    num_workers: int = Field(1, ge=1)
    policy_id: str | None = None
    spark_conf: dict[str, str] = {}

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        describes_cluster = self.model_fields_set - {"environment_version", "cluster_id"}
        if describes_cluster and self.cluster_id:
            yield ("cluster_id",), "Name a cluster or describe one, not both."
        elif describes_cluster and not (self.spark_version and self.node_type_id):
            yield (), "A new cluster needs spark_version and node_type_id."


def _from_shorthand(compute: object) -> object:
    if not isinstance(compute, str):
        return compute
    return {} if compute.lower() == "serverless" else {"cluster_id": compute}


class HomeTarget(BundleTarget):
    environment: str | None = Field(None, description="By default, the one that is named like the target.")
    compute: Annotated[Compute, BeforeValidator(_from_shorthand)] = Field(
        Compute.model_construct(), description="`serverless`, a cluster's id, or a new cluster."
    )
    repository: RepositorySettings | None = Field(None, description="In place of that of conf/guzzle.yml.")


class BundleSchedule(Model):
    job: str | None = None
    job_group: str | None = None
    context: dict[str, str] | None = Field(None, description="Makes the context's due batches, and runs its stages.")
    stages: Annotated[Names, BeforeValidator(lambda v: comma_list(v) if isinstance(v, str) else v)] = Field(
        (), description="By default, all of the context's."
    )
    name: str | None = Field(None, description="Tells apart two schedules of the same thing.")
    schedule: Annotated[str, AfterValidator(to_quartz)] | None = Field(None, description="Cron or Quartz.")
    timezone: Annotated[str, AfterValidator(time_zone)] | None = Field(
        None, description="By default, the environment's."
    )
    pause_status: Annotated[Literal["PAUSED", "UNPAUSED"], BeforeValidator(lambda v: str(v).upper())] | None = None
    notify_on_failure: Annotated[Names, AfterValidator(lambda v: addresses(",".join(v)))] = ()
    parameters: dict[str, str] = {}

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if sum(what is not None for what in (self.job, self.job_group, self.context)) != 1:
            yield (), "A schedule has one of `job`, `job_group` and `context`."
        if self.stages and self.context is None:
            yield ("stages",), "Stages belong to a `context`."


class HomeSettings(ConfigFile):
    name: Annotated[str, AfterValidator(project_name)] = Field(description="The bundle's name.")
    targets: dict[str, HomeTarget] = Field(min_length=1)
    schedules: tuple[BundleSchedule, ...] = Field(
        (), description="Groups and contexts left out get a job with no schedule."
    )
    dependencies: Names = Field((), description="Further packages to install, such as plugins and drivers.")
    include: Names = Field((), description="Files and folders of the home, besides conf/, that its jobs need.")
