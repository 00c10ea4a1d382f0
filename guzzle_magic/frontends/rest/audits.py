"""A run in the shape of Guzzle's audit."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic.alias_generators import to_camel

from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.job_files import job_document
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.repository.records import Run
from guzzle_magic.runtime.results import run_fields
from guzzle_magic.runtime.session import Session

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
    """As the job's file has them now."""
    header = None
    with suppress(GuzzleError):
        header = job_document(session.home, run.name).get("job") if run.module in JOB_TYPES.entry_points() else None
    tags = header.get("tags", []) if isinstance(header, dict) else []
    return tags if isinstance(tags, list) else [tags]
