"""The Databricks jobs that run a home's jobs, groups and stages through the runner notebooks."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from guzzle_magic.bundles.home_jobs.settings import BundleSchedule, Compute
from guzzle_magic.bundles.resources import Document
from guzzle_magic.bundles.settings import given

_COMPUTE_KEY = "guzzle"


def title_of(entry: BundleSchedule) -> str:
    return entry.name or entry.job or entry.job_group or " ".join([*(entry.context or {}).values(), *entry.stages])


def key_of(entry: BundleSchedule) -> str:
    kind = "job" if entry.job else "group" if entry.job_group else "stages"
    # A title without Latin letters or digits is written in hex.
    return "_".join([kind, *(re.findall("[A-Za-z0-9]+", title_of(entry)) or [title_of(entry).encode().hex()])])


@dataclass(frozen=True)
class JobMaker:
    """Makes one target's jobs."""

    bundle: str
    home: str
    """The uploaded home's path."""
    environment: str
    timezone: str
    compute: Compute
    wheel: str
    dependencies: Sequence[str]

    def job(self, entry: BundleSchedule) -> Document:
        schedule = given(
            quartz_cron_expression=entry.schedule,
            timezone_id=entry.timezone or self.timezone,
            pause_status=entry.pause_status,
        )
        # As parameters of the job, these can be changed for one run.
        defaults = {"business_date": "", "parameters": json.dumps(entry.parameters, ensure_ascii=False)}
        return given(
            name=f"{self.bundle}: {title_of(entry)}",
            schedule=schedule if entry.schedule else None,
            parameters=[{"name": name, "default": default} for name, default in defaults.items()],
            tasks=self._tasks(entry),
            email_notifications={"on_failure": list(entry.notify_on_failure)} if entry.notify_on_failure else None,
            **self._job_compute(),
        )

    def _tasks(self, entry: BundleSchedule) -> list[Document]:
        if entry.job:
            return [self._task("run_job", job=entry.job)]
        if entry.job_group:
            return [self._task("run_job_group", job_group=entry.job_group)]
        context = json.dumps(entry.context, ensure_ascii=False)
        stages = self._task("run_stage", context=context, **given(stages=",".join(entry.stages) or None))
        return [self._task("init_batch", context=context), stages | {"depends_on": [{"task_key": "init_batch"}]}]

    def _task(self, notebook: str, **parameters: str) -> Document:
        notebook_task = {
            "notebook_path": f"../notebooks/{notebook}.ipynb",
            "base_parameters": {"home": self.home, "environment": self.environment, **parameters},
        }
        return {"task_key": notebook, "notebook_task": notebook_task, **self._task_compute()}

    def _task_compute(self) -> Document:
        libraries = [{"whl": self.wheel}, *({"pypi": {"package": package}} for package in self.dependencies)]
        if self.compute.cluster_id:
            return {"existing_cluster_id": self.compute.cluster_id, "libraries": libraries}
        if self.compute.spark_version:
            return {"job_cluster_key": _COMPUTE_KEY, "libraries": libraries}
        # Serverless compute would otherwise run a failed task again, scripts and all.
        return {"environment_key": _COMPUTE_KEY, "disable_auto_optimization": True}

    def _job_compute(self) -> Document:
        compute = self.compute
        if compute.cluster_id:
            return {}
        if compute.spark_version:
            cluster = given(
                spark_version=compute.spark_version,
                node_type_id=compute.node_type_id,
                num_workers=compute.num_workers,
                data_security_mode="SINGLE_USER",
                policy_id=compute.policy_id,
                spark_conf=compute.spark_conf or None,
            )
            return {"job_clusters": [{"job_cluster_key": _COMPUTE_KEY, "new_cluster": cluster}]}
        spec = {"environment_version": compute.environment_version, "dependencies": [self.wheel, *self.dependencies]}
        return {"environments": [{"environment_key": _COMPUTE_KEY, "spec": spec}]}
