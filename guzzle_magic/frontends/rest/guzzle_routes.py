"""Guzzle's own paths, with the bodies of both its versions."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from guzzle_magic.commands.history import find_run
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.frontends.rest.access import CallersSession, needs
from guzzle_magic.frontends.rest.bodies import Flat, Name, Reply, Value, Values
from guzzle_magic.frontends.rest.service import IdempotencyKey, Service
from guzzle_magic.jobs.job_files import job_document
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.repository.records import Run
from guzzle_magic.runtime.results import run_fields
from guzzle_magic.runtime.session import Session

RunId = Annotated[int, Path(ge=0, lt=10**18, description="A jobInstanceId.")]

_UNASKED = {"yes": True}
"""Guzzle's API has no way to confirm a plan, so its calls count as confirmed."""


class JobCall(Flat):
    name: Name = Field(description="The job.")
    jobParameters: Values = Field(None, description="Such as environment and business_date.")


class GroupCall(Flat):
    job_group: Value = Field(None, description="Needed, here or under `parameters`.")


class StageCall(Flat):
    stage: Value = Field(None, description="Such as STG,FND. The context's columns are further keys.")


class DateRange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    startDate: Value = None
    endDate: Value = None
    period: Value = None


class InitializeCall(Flat):
    contextParams: Values = Field(None, description="A value for each context column.")
    businessDate: Value = None
    businessDateRange: DateRange | None = Field(None, description="In place of businessDate.")
    period: Value = Field(None, description="Days, or 6h, 15m, 30s.")


class Accepted(BaseModel):
    """The run is stored, and starts when a worker is free."""

    jobInstanceId: str


class RunStatus(BaseModel):
    status: str = Field(
        description="NOT_STARTED or RUNNING, and then SUCCESS, WARNING, FAILED or ABORTED. Later, perhaps UNDONE."
    )
    message: str


def guzzle_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Guzzle"])

    def put_or_post(path: str, **options: Any) -> Callable[[Any], Any]:
        return lambda route: router.put(path, **options)(router.post(path, **options)(route))

    @put_or_post("/execute/job", response_model=Accepted, **needs("operator"))
    async def run_job(call: JobCall, session: CallersSession, idempotency_key: IdempotencyKey = None) -> Any:
        given = call.given(call.jobParameters)
        return await service.queue(session, "run job", {"name": call.name, **_UNASKED}, given, idempotency_key)

    @put_or_post("/batches/run_job_group", response_model=Accepted, **needs("operator"))
    async def run_job_group(call: GroupCall, session: CallersSession, idempotency_key: IdempotencyKey = None) -> Any:
        given = call.given({"job_group": call.job_group})
        if (name := given.pop("job_group", None)) is None:
            raise UsageError("job_group is required.")
        return await service.queue(session, "run job_group", {"name": name, **_UNASKED}, given, idempotency_key)

    @put_or_post("/batches/run_stage", response_model=Accepted, **needs("operator"))
    async def run_stage(call: StageCall, session: CallersSession, idempotency_key: IdempotencyKey = None) -> Any:
        return await service.queue(session, "run stage", {}, call.given({"stage": call.stage}), idempotency_key)

    @put_or_post("/batches/initialize", **needs("operator"))
    async def initialize(call: InitializeCall, session: CallersSession) -> Reply:
        span = call.businessDateRange or DateRange()
        dates = {"business_date": call.businessDate, "start_date": span.startDate, "end_date": span.endDate}
        given = call.given(call.contextParams, dates, {"period": call.period}, {"period": span.period})
        made = (await service.call(session, "init batch", {}, given)).to_json()
        batches = [
            {"batchId": batch["batch_id"], "contextParam": batch["context"], "businessDate": batch["business_date"]}
            for batch in made["batches"]
        ]
        return Reply(made | {"batches": batches})

    @router.get("/batches/run_stage_status/{id}", response_model=RunStatus, **needs("reader"))
    @router.get("/job/{id}/status", response_model=RunStatus, **needs("reader"))
    def status(id: RunId, session: CallersSession) -> Reply:
        run = find_run(session, id)
        return Reply({"status": run.status, "message": run.message})

    @router.get("/job_audits/{id}", **needs("reader"))
    def audit(id: RunId, session: CallersSession) -> Reply:
        return Reply(audit_of(session, find_run(session, id)))

    @put_or_post("/job/{id}/stop", response_model=RunStatus, **needs("operator"))
    def stop(id: RunId, session: CallersSession) -> Reply:
        """A running one takes a moment to stop: follow its status."""
        told = service.call_now(session, "stop", {"id": find_run(session, id).job_instance_id}, {}).to_json()
        return Reply({"status": find_run(session, id).status, "message": told["message"]})

    return router


_PLACE = ("batch_id", "business_date", "job_instance_id", "parent_job_instance_id")
_AS_THEY_ARE = (
    *("name", "module", "status", "message", "environment", "engine", "start_time", "end_time"),
    *("inserted", "updated", "deleted", "started_by", "config_commit", "config_modified"),
)


def audit_of(session: Session, run: Run) -> dict[str, Any]:
    fields, parameters = run_fields(run), session.repository.run_parameters(run.job_instance_id)
    batch = session.repository.batch(run.batch_id)
    named = {name: parameters[name] for name in session.home.settings.context_columns if name in parameters}
    job = {
        "jobId": _in_camel_case(fields, _PLACE) | {"contextParams": batch.context if batch else named},
        **_in_camel_case(fields, _AS_THEY_ARE),
        "tag": run.stage,
        "tags": _tags(session, run),
        "totalSourceRecords": run.rows_read,
        "totalRecords": run.rows_read,
        "totalProcessedRecords": run.inserted + run.updated + run.deleted,
        "invalidRecords": run.rows_rejected,
        "discardRecords": run.rows_rejected,
        "softDeleted": None,
    }
    return {"job": job, "jobParameters": parameters}


def _in_camel_case(fields: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {to_camel(name): fields[name] for name in names}


def _tags(session: Session, run: Run) -> list[str]:
    """The tags in the job's file today, which may differ from those at the time of the run."""
    header = None
    with suppress(GuzzleError):
        header = job_document(session.home, run.name).get("job") if run.module in JOB_TYPES.entry_points() else None
    tags = header.get("tags", []) if isinstance(header, dict) else []
    return tags if isinstance(tags, list) else [tags]
