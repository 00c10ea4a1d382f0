"""Tells which of a job's columns say that two rows are the same row."""

from __future__ import annotations

import re
from collections.abc import Iterable

from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.repository.records import Run
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.parsing import columns_in

_OF_THE_MOMENT = re.compile(r"\b(?:current_timestamp|localtimestamp|(?:now|uuid|rand|random)\s*\()", re.IGNORECASE)


def untransformed_columns(job: IngestionJob, loaded: Iterable[str]) -> set[str]:
    """By `column_key`. Another job, or an earlier form of this one, may have had other transforms."""
    made = {column_key(column.name) for column in job.schema_.columns if column.transform_sql}
    return set(map(column_key, loaded)) - made


def steady_columns(job: IngestionJob, run: Run, loaded: Iterable[str]) -> set[str]:
    """By `column_key`, those that any run of the job gives the same values: all but the run's date, time and id."""
    computed, run_id = _computed(job), str(run.job_instance_id)
    of_the_run = {key for key, sql in computed.items() if run_id in sql or _OF_THE_MOMENT.search(sql)}
    return {*map(column_key, loaded), *computed} - of_the_run - date_columns(job, run)


def date_columns(job: IngestionJob, run: Run) -> set[str]:
    """Those that hold the business date, and so make each date's rows a snapshot of their own."""
    year = run.business_date.year
    date = re.compile(rf"{year}\D?\d\d\D?\d\d|\d\d\D?\d\d\D?{year}")
    return {key for key, sql in _computed(job).items() if date.search(sql) and not columns_in(about_column(sql, "own"))}


def _computed(job: IngestionJob) -> dict[str, str]:
    computed = {column.name: column.transform_sql.value for column in job.schema_.columns if column.transform_sql}
    computed |= {column.name: column.sql for column in job.full_target.additional_columns}
    return {column_key(name): sql for name, sql in computed.items() if sql}
