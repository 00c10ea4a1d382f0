"""Tells which of a job's stored rejects are still missing from its table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from guzzle_magic.errors import UsageError
from guzzle_magic.ingest.file_tracking import current_versions
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.loading.context import RunContext, address_of, retry_name
from guzzle_magic.loading.ledger import Ledger
from guzzle_magic.loading.rejects import (
    DELIVERY_ID,
    OWN_COLUMNS,
    REJECT_ID,
    RETRY_ID,
    WAS_LOADED,
    delivery_id,
    reject_table,
)
from guzzle_magic.plugins.datastores import HoldsTables
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.repository.records import Delivery, Load, TableKey
from guzzle_magic.repository.store import Store
from guzzle_magic.sql.quoting import literal, quote, quote_all
from guzzle_magic.sql.types import BIGINT, BOOLEAN, STRING, Column, find

STATUS = "_fate"
OPEN, RETRIED, LOADED, NOT_LOADED = "open", "retried", "loaded anyway", "load not in table"
LATE_COLUMNS = (Column(WAS_LOADED, BOOLEAN), Column(RETRY_ID, BIGINT), Column(REJECT_ID, STRING))
"""Columns that a reject table gains at its first retry."""


def with_reject_table(name: str, job: Job) -> IngestionJob:
    if not isinstance(job, IngestionJob) or job.reject is None:
        raise UsageError(f"'{name}' keeps no rejects.", cure="Only an ingestion job with a `reject` section does.")
    if (path := job.reject.properties.path) is not None:
        raise UsageError(f"The rejects of '{name}' are files under {path}, not a table.")
    return job


class StoredRejects:
    """A job's reject table."""

    def __init__(self, context: RunContext, repository: Store, name: str, job: IngestionJob, has_lock: bool) -> None:
        """Without the lock of the job's target, the loads are taken as recorded, which is enough to read them."""
        self._context, self._repository, self._name = context, repository, context.home.state_name(name)
        self._names = context.home.settings.former_names.all_of("job", name)
        self.endpoint, self.table_name = reject_table(job.reject, job.target)
        self.table = context.datastore(self.endpoint).require(HoldsTables).table(context.engine, self.table_name)
        self.columns = [column.name for column in self.table.schema if column.name not in OWN_COLUMNS]
        endpoint, place = job.target.endpoint, job.target.properties.place
        target = (
            None
            if job.target.properties.path
            else context.datastore(endpoint).require(HoldsTables).table(context.engine, place)
        )
        self._key: TableKey | None = None
        if target and target.state:
            if has_lock:
                Ledger(context, target, endpoint, place)  # Opening the ledger resolves crashed loads and restores.
            self._key = TableKey(target.state.id, context.run.environment, address_of(context, endpoint, place))

    @cached_property
    def target_loads(self) -> list[Load]:
        """The loads that are in the target, oldest first."""
        return self._repository.loads_of_table(self._key) if self._key else []

    @cached_property
    def loads(self) -> dict[int, Load]:
        """The job's loads that are in the target, by run id."""
        return {load.job_instance_id: load for load in self.target_loads if load.job == self._name}

    @cached_property
    def deliveries(self) -> dict[str, Delivery]:
        """The files that are in the target, by their id in the reject table."""
        found = [one for one in self._repository.deliveries(self._key) if one.job == self._name] if self._key else []
        environments = {load.environment for load in self.loads.values()}
        kept = (delivery for versions in current_versions(found).values() for delivery in versions)
        return {delivery_id(self._name, env, delivery): delivery for delivery in kept for env in environments}

    def run_ids(self) -> list[int]:
        """The job's runs that have rows in the table, which other jobs may share."""
        if self.table.state is None:
            return []
        found = fetch(self._context.engine, f"SELECT DISTINCT _job_instance_id FROM {self.table.rows()} ORDER BY 1")
        return [run_id for (run_id,) in found if run_id in self.loads or self._is_run_of_job(run_id)]

    def rows(self, run_ids: Sequence[int]) -> Relation:
        """Those runs' rows, each with a REJECT_ID and a STATUS."""
        engine, stored = self._context.engine, self.table.rows()
        late = [f"CAST(NULL AS {c.type}) AS {c.name}" for c in LATE_COLUMNS if not find(stored.schema, c.name)]
        # NULLs are left out of the digest, so that an id stays the same when the table gains a column.
        identity = ["_job_instance_id", DELIVERY_ID, "_position", "_raw_record", *self.columns]
        texts = ", ".join(f"concat({literal(name + '=')}, CAST({quote(name)} AS string))" for name in identity)
        items = ["*", *late, f"substr(sha2(concat_ws('|', {texts}), 256), 1, 20) AS _guzzle_digest"]
        rows = engine.view(f"SELECT {', '.join(items)} FROM {stored} WHERE {among('_job_instance_id', run_ids)}")
        # Identical rows are told apart by this number. The first retry stores it.
        copy_number = "CAST(row_number() OVER (PARTITION BY _guzzle_digest ORDER BY _guzzle_digest) AS string)"
        kept = quote_all(column.name for column in rows.data if column.name != REJECT_ID)
        named = f"coalesce({REJECT_ID}, concat('r', _guzzle_digest, '-', {copy_number})) AS {REJECT_ID}"
        return engine.stage(
            engine.view(f"SELECT {kept}, {named}, {self._status_sql(rows, run_ids)} AS {STATUS} FROM {rows}")
        )

    def _status_sql(self, rows: Relation, run_ids: Sequence[int]) -> str:
        ids = (id_ for (id_,) in fetch(self._context.engine, f"SELECT DISTINCT {DELIVERY_ID} FROM {rows}"))
        # Rows from a table or a service have a path as their delivery id. For them, only the run's load counts.
        is_in_target = among(DELIVERY_ID, (id_ for id_ in ids if id_ in self.deliveries or "/" in str(id_)))
        retries = [load.load_id for load in self.target_loads if load.job == retry_name(self._name)]
        return f"""CASE WHEN NOT ({is_in_target} AND {among("_job_instance_id", self.loads.keys() & run_ids)})
                             THEN {literal(NOT_LOADED)}
                        WHEN {WAS_LOADED} THEN {literal(LOADED)}
                        WHEN {among(RETRY_ID, retries)} THEN {literal(RETRIED)} ELSE {literal(OPEN)} END"""

    def _is_run_of_job(self, run_id: int) -> bool:
        run = self._repository.run(run_id)
        return run is not None and run.name in self._names


def among(column: str, values: Iterable[object]) -> str:
    listed = ", ".join(map(literal, values))
    return f"({column} IN ({listed}))" if listed else "(false)"
