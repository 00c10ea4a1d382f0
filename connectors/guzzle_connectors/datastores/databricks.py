"""A Databricks workspace, as a place to run notebooks and jobs."""

from __future__ import annotations

import time
from hashlib import sha256
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.secret_fields import Secret
from guzzle_magic.display.blocks import Paragraph
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.plugins.external import Call, Task, TaskRunner

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient
    from databricks.sdk.service.jobs import JobsAPI, Run

LONGEST_PAUSE_SECONDS = 10
_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")


class DatabricksWorkspace(TaskRunner):
    """Runs notebooks and jobs in a workspace. What is not set here, the Databricks SDK finds in its usual places."""

    task_keys: ClassVar[tuple[str, ...]] = ("notebook", "job", "parameters", "timeout_seconds")

    host: str | None = Field(None, description="The workspace's URL.")
    token: Secret | None = Field(None, description="An access token, as a secret reference.")
    profile: str | None = Field(None, description="A profile of ~/.databrickscfg.")
    cluster_id: str | None = Field(None, description="The cluster for notebooks. By default, serverless compute.")

    def describe(self, task: Task, parameters: Parameters) -> str:
        work = f"notebook {task.notebook}" if task.notebook else f"job {task.job}"
        return "\n".join([f"Databricks {work}", *(f"{name} = {value!r}" for name, value in task.parameters.items())])

    def perform(self, call: Call) -> None:
        from guzzle_magic.system.databricks_waits import StoppableClock

        clock = StoppableClock(lambda: call.still_waiting("waiting for the workspace"))
        try:
            client = clock.client(clock.config(host=self.host, token=self.token, profile=self.profile))
            run = _follow(client.jobs, self._start(client, call), call)
        except (OSError, ValueError) as error:  # The SDK's own errors are OSErrors.
            raise GuzzleError(f"Databricks refused or could not be reached: {error}") from error
        call.show(Paragraph(f"Databricks run {run.run_id}: {run.run_page_url}"))
        state = run.state.as_dict() if run.state else {}
        if (outcome := state.get("result_state") or state.get("life_cycle_state")) != "SUCCESS":
            raise GuzzleError(f"The Databricks run ended as {outcome}. {state.get('state_message', '')}".strip())

    def _start(self, client: WorkspaceClient, call: Call) -> int:
        # The SDK repeats a request whose answer was lost; the token keeps that from starting a second run.
        task, token = call.task, sha256(f"{call.label} {call.started}".encode()).hexdigest()
        if task.notebook is None:
            job_id = _job_id(client.jobs, str(task.job))
            return int(
                client.jobs.run_now(job_id, job_parameters=task.parameters or None, idempotency_token=token).run_id
            )
        # Serverless compute would run a failed notebook again. The SDKs that Databricks ships lack that setting.
        compute = {"existing_cluster_id": self.cluster_id} if self.cluster_id else {"disable_auto_optimization": True}
        notebook = {"notebook_path": task.notebook, "base_parameters": task.parameters}
        tasks = [{"task_key": "notebook", "notebook_task": notebook, **compute}]
        body = {"run_name": call.label, "tasks": tasks, "idempotency_token": token}
        answer: Any = client.api_client.do("POST", "/api/2.2/jobs/runs/submit", body=body)
        return int(answer["run_id"])


def _job_id(jobs: JobsAPI, job: str) -> int:
    found = [int(job)] if job.isdecimal() else [int(match.job_id or 0) for match in jobs.list(name=job)]
    if len(found) != 1:
        raise ConfigError(f"The workspace has {len(found)} jobs named '{job}'.", cure="Give the job's id.")
    return found[0]


def _follow(jobs: JobsAPI, run_id: int, call: Call) -> Run:
    pause = 0.1
    try:
        while True:
            run = jobs.get_run(run_id)
            state = run.state.life_cycle_state.value if run.state and run.state.life_cycle_state else "PENDING"
            if state in _ENDED:
                return run
            for _ in range(round(pause * 10)):
                call.still_waiting(f"Databricks run {run_id} is {state.lower()}")
                time.sleep(0.1)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
    except GuzzleError:
        try:
            jobs.cancel_run(run_id)
        except (OSError, GuzzleError):
            call.show(Paragraph(f"The workspace did not confirm that run {run_id} is cancelled. It may still run."))
        raise
