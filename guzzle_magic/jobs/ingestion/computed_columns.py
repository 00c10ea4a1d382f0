"""Tells which of a job's columns say that two rows are the same row."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.repository.records import Run

_OF_THE_MOMENT = re.compile(r"\b(?:current_timestamp|localtimestamp|(?:now|uuid|rand|random)\s*\()", re.IGNORECASE)


def untransformed_columns(job: IngestionJob, loaded: Iterable[str]) -> set[str]:
    """By `column_key`. Another job, or an earlier form of this one, may have had other transforms."""
    made = {column_key(column.name) for column in job.schema_.columns if column.transform_sql}
    return set(map(column_key, loaded)) - made


def steady_columns(job: IngestionJob, run: Run, loaded: Iterable[str]) -> set[str]:
    """By `column_key`, the loaded and the computed ones, but for those that hold the moment or an id of the run."""
    computed = _computed(job)
    audits = {key for key, sql in computed.items() if _OF_THE_MOMENT.search(sql) or without_ids(sql, run) != sql}
    return {*map(column_key, loaded), *computed} - audits


def without_ids(text: str, run: Run) -> str:
    """A caller may choose a short id, which could as well be any number."""
    for id_ in (run.job_instance_id, run.batch_id):
        text = text.replace(str(id_), "") if id_ >= 10**9 else text
    return text


def stores_date(job: IngestionJob, run: Run) -> bool:
    """Whether a column holds the business date or its eve, which makes each date's rows a snapshot of their own."""
    days = run.business_date, run.business_date - timedelta(days=1)
    return any(spells_date(sql, day) for sql in _computed(job).values() for day in days)


def spells_date(text: str, day: datetime) -> bool:
    digits = re.sub(r"[-_./]", "", text)
    orders = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y")
    # A time may follow, and a run's id, which is longer still, is no date.
    return any(re.search(rf"(?<!\d){day:{order}}\d{{0,6}}(?!\d)", digits) for order in orders)


def _computed(job: IngestionJob) -> dict[str, str]:
    computed = {column.name: column.transform_sql.value for column in job.schema_.columns if column.transform_sql}
    computed |= {column.name: column.sql for column in job.full_target.additional_columns}
    return {column_key(name): sql for name, sql in computed.items() if sql}
