"""Guzzle's own paths, with the bodies of both its versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field

from guzzle_magic.commands.history import find_run
from guzzle_magic.errors import UsageError
from guzzle_magic.frontends.rest.access import CallersSession, needs
from guzzle_magic.frontends.rest.audits import audit_of
from guzzle_magic.frontends.rest.bodies import Flat, Name, Value, Values
from guzzle_magic.frontends.rest.replies import Reply
from guzzle_magic.frontends.rest.service import IdempotencyKey, Service

RunId = Annotated[int, Path(ge=0, lt=10**18, description="A jobInstanceId.")]

_UNASKED = {"yes": True}
"""Guzzle's callers have no way to answer a question."""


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
