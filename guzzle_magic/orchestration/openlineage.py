"""Tells an OpenLineage server when a run starts and ends."""

from __future__ import annotations

import os
from datetime import UTC
from typing import Any
from urllib.parse import urlsplit
from uuid import NAMESPACE_URL, uuid5

from guzzle_magic.config.settings import OpenLineageSettings
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset, Job
from guzzle_magic.plugins.datastores import HasAddresses
from guzzle_magic.repository.records import Run, Status
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.secret_masking import redact

PRODUCER = "urn:guzzle-magic"
_SCHEMES = {"s3a": "s3", "s3n": "s3"}
_EVENT_TYPES = {Status.RUNNING: "START", Status.FAILED: "FAIL", Status.ABORTED: "ABORT"}


def emit_event(settings: OpenLineageSettings, scope: Scope, run: Run, job: Job) -> list[str]:
    """Sends the event for the run's status. A failure is returned as a note, since it must not fail the run."""
    try:
        _send(settings, _event(scope, settings.namespace, run, job))
    except ImportError:
        return ["No OpenLineage event was sent: run pip install 'guzzle-magic[governance]'."]
    except Exception as error:
        return [redact(f"The OpenLineage event was not delivered to {settings.url}: {type(error).__name__}.")]
    return []


def _send(settings: OpenLineageSettings, event: Any) -> None:
    from openlineage.client.transport.http import HttpConfig, HttpTransport

    # One quick retry: the client's own five would hold up every run while the server is down.
    config = {"url": f"{settings.url.rstrip('/')}/", "endpoint": settings.endpoint.lstrip("/"), "retry": {"total": 1}}
    auth = {"type": "api_key", "apiKey": settings.api_key} if settings.api_key else {}
    transport = HttpTransport(HttpConfig.from_dict({**config, "auth": auth}))
    try:
        transport.emit(event)
    finally:
        transport.close()


def _event(scope: Scope, namespace: str, run: Run, job: Job) -> Any:
    from openlineage.client import event_v2 as events
    from openlineage.client.facet_v2 import error_message_run, job_type_job, output_statistics_output_dataset

    inputs = [events.InputDataset(*_identity(scope, dataset)) for dataset in job.reads()]
    outputs = [events.OutputDataset(*_identity(scope, dataset)) for dataset in job.writes()]
    event_type = _EVENT_TYPES.get(run.status, "COMPLETE")
    run_facets: dict[str, Any] = {}
    if event_type == "FAIL":
        text = f"`guzzle runs {run.job_instance_id}` tells why."  # Its message may quote rows.
        run_facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(text, "python", producer=PRODUCER)
    if event_type == "COMPLETE" and job.full_target:
        statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
        outputs[0].outputFacets = {"outputStatistics": statistics(run.inserted + run.updated, producer=PRODUCER)}
    kind = job_type_job.JobTypeJobFacet("BATCH", "GUZZLE", run.module.upper(), producer=PRODUCER)
    run_id = uuid5(NAMESPACE_URL, f"{PRODUCER}:{namespace}:{run.name}:{run.job_instance_id}")
    return events.RunEvent(
        eventType=events.RunState(event_type),
        eventTime=(run.end_time or run.start_time).replace(tzinfo=UTC).isoformat(),
        producer=PRODUCER,
        run=events.Run(str(run_id), run_facets),
        job=events.Job(namespace, run.name, {"jobType": kind}),
        inputs=inputs,
        outputs=outputs,
    )


def _identity(scope: Scope, dataset: Dataset) -> tuple[str, str]:
    """The dataset's namespace and name. Data with a path is named by the path, as other producers name it."""
    datastore = scope.datastore(dataset.endpoint)
    folder, name = getattr(datastore, "path", None), dataset.name
    try:
        if dataset.kind == "table" and (named := datastore.lineage_name(name)):
            return redact(named[0]), redact(named[1])
        address = (
            datastore.require(HasAddresses).address(name)
            if dataset.kind == "table"
            else f"{folder}/{name}"
            if folder
            else name
        )
    except GuzzleError:
        address = name
    if (url := urlsplit(redact(address))).netloc:
        return f"{_SCHEMES.get(url.scheme, url.scheme)}://{url.netloc}", redact(address).partition(url.netloc)[
            2
        ].lstrip("/")
    return "file" if os.path.isabs(address) else scope.physical_endpoint(dataset.endpoint), redact(address)
