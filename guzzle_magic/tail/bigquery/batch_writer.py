"""Puts one batch into its BigQuery tables: in one load job, or through a staging table."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from google.cloud import bigquery

from guzzle_magic.errors import GuzzleError
from guzzle_magic.sql.quoting import any_of, literal, quote, quote_all
from guzzle_magic.tail.batches import TailBatch
from guzzle_magic.tail.bigquery.catalog import BigQueryCatalog
from guzzle_magic.tail.bigquery.jobs import FinishedJob, JobFailed, Jobs
from guzzle_magic.tail.bigquery.options import APPEND, ENCRYPTION, REPLACE, TABLE_OPTIONS, load_config, load_options
from guzzle_magic.tail.bigquery.uploads import StagedFiles
from guzzle_magic.tail.buckets import Buckets
from guzzle_magic.tail.destinations import BatchLoad, TailContext
from guzzle_magic.tail.files import CSV, JSON, FileVersion
from guzzle_magic.tail.queries import NO_ROUTE, TransformQuery
from guzzle_magic.tail.rules import Rule, seconds_in
from guzzle_magic.tail.tables import TableId

MOST_URIS = 10_000
_REJECT_COLUMNS = {"_event_id": "STRING", "_validation_error": "STRING", "_raw_record": "STRING"}
_REJECT_COLUMNS |= {"_rejected_at": "TIMESTAMP"}
_SQL_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def staging_table(rule: Rule, table: TableId, batch: TailBatch) -> TableId | None:
    """The batch's staging table. A batch too large for one job needs one too, so that it is committed at once."""
    dest = rule.dest
    if not dest.staging_dataset and len(batch.files) <= MOST_URIS:
        return None
    project = batch.project or dest.transient.project_id or table.project
    return TableId(project, dest.staging_dataset or table.dataset, f"{table.name}_{batch.id}")


class BigQueryWriter:
    def __init__(
        self, tail: TailContext, catalog: BigQueryCatalog, work: BatchLoad, uploads: StagedFiles | None
    ) -> None:
        self._tail, self._client, self._catalog, self._uploads = tail, tail.google.bigquery, catalog, uploads
        self._work, self._batch, self._dest = work, work.batch, work.rule.dest
        self._targets = {catalog.full(table): conditions for table, conditions in work.targets.items()}
        self._template = work.named(self._dest.schema_.template)
        self._staging = staging_table(work.rule, catalog.full(work.table), work.batch)
        self._location = catalog.location(next(iter(self._targets)))
        self._jobs = Jobs(tail, work.batch.id, self._location, work.batch.project or self._dest.transient.project_id)
        self._options = load_options(self._dest, work.batch.format)
        if uploads and (hive := self._options.get("hivePartitioningOptions", {})).get("sourceUriPrefix"):
            hive["sourceUriPrefix"] = uploads.url_of(re.sub("^gs://[^/]*", "", hive["sourceUriPrefix"]))
        self._disposition = REPLACE if self._dest.replaces else self._dest.write_disposition or APPEND
        self._writes: list[FinishedJob] = []

    def run(self) -> None:
        batch = self._batch
        tables = {table: self._destination(table) for table in self._targets}
        if is_new := batch.stage == "claimed":
            self._prepare()
        try:
            if self._staging:
                self._load_through(self._staging, tables)
            else:
                self._load_straight(*next(iter(tables.items())))
        except JobFailed:
            if not self._writes:  # Nothing has landed, so the next try may start from the files as they are then.
                self._start_over()
            raise
        batch.rows = sum(_rows_written(done.job) for done in self._writes)
        batch.is_repeat = is_new and bool(self._writes) and all(done.was_found for done in self._writes)
        for table in (table for table, found in tables.items() if found is None):
            self._claimed(self._catalog.find(table))
        for table in self._targets if self._dest.expiry else ():
            self._catalog.expire(table, seconds_in(self._dest.expiry))

    def _destination(self, table: TableId) -> Any | None:
        found = self._catalog.find_or_copy(table, self._template)
        has_columns = (
            self._dest.detects_schema or self._dest.transient.template or self._batch.format not in (CSV, JSON)
        )
        if found is None and not has_columns:
            cure = "Create it, name a template (-t), or let BigQuery find the columns (-a)."
            raise GuzzleError("The table does not exist.", where=str(table.whole), cure=cure)
        return self._claimed(found)

    def _claimed(self, table: Any | None) -> Any | None:
        """Labels the table as this history's. A load that replaces all rows cannot double any, and needs no label."""
        return table if table is None or self._dest.replaces else self._catalog.claim(table, self._work.history_id)

    def _prepare(self) -> None:
        if self._uploads:
            self._uploads.upload()
        else:
            why = "BigQuery takes the asterisk in its name for a wildcard. Rename it."
            self._batch.refused |= {file.url: ("corrupted", why) for file in self._batch.files if "*" in file.url}
        self._batch.stage = "prepared"
        self._work.save()

    def _start_over(self) -> None:
        if self._staging:
            self._catalog.drop(self._staging)
        self._batch.stage = "claimed"
        self._work.save()

    def _load_straight(self, table: TableId, found: Any | None) -> None:
        options = self._options | {"writeDisposition": self._disposition}
        options |= self._schema_options(self._model(found), is_same_table=found is not None)
        if found is None and table.partition:
            options.setdefault("timePartitioning", {"type": "DAY"})
        if self._dest.replaces and not table.partition:  # It gets a new schema anyway, and BigQuery refuses these.
            options.pop("schemaUpdateOptions", None)
        if done := self._load(_write_step(table), self._batch.files, table, options):
            self._writes.append(done)
            if self._dest.adds_fields and self._template:
                self._catalog.add_fields(self._catalog.template(self._template), self._catalog.template(table).schema)

    def _load_through(self, staging: TableId, tables: dict[TableId, Any]) -> None:
        self._catalog.ensure_dataset(staging, self._dest.transient.region or self._location)
        model = self._model(next(filter(None, tables.values()), None))
        options = {key: value for key, value in self._options.items() if key not in TABLE_OPTIONS}
        options |= {"writeDisposition": APPEND} | self._schema_options(model, is_same_table=False)
        if "schema" in options and options.get("autodetect"):  # Detection adds to the columns of a table that exists.
            definition = {"schema": options.pop("schema"), "encryptionConfiguration": options.get(ENCRYPTION)}
            self._catalog.create(staging, definition)
        files = self._batch.files
        for start in range(0, len(files), MOST_URIS):
            self._load(f"load{start // MOST_URIS}", files[start : start + MOST_URIS], staging, options)
        if not self._batch.good_files:
            return
        staged = self._catalog.template(staging)
        if self._dest.adds_fields and self._template:
            self._catalog.add_fields(self._catalog.template(self._template), staged.schema)
        for table, found in tables.items():
            if found and self._dest.adds_fields:
                found = self._catalog.add_fields(found, staged.schema)
            self._writes.append(
                self._jobs.run(_write_step(table), self._transfer(staging, staged, table, found), table)
            )
        if self._dest.routes:
            self._keep_rejects(staging)

    def _model(self, destination: Any | None) -> Any | None:
        """The table that has the files' columns."""
        own = self._work.named(self._dest.transient.template)
        return self._catalog.template(own) if own else destination

    def _schema_options(self, model: Any | None, *, is_same_table: bool) -> dict[str, Any]:
        dest, format_ = self._dest, self._batch.format
        # For CSV, detection is also what finds the header.
        detects = dest.detects_schema and (model is None or (format_ == CSV and dest.skip_leading_rows is None))
        options: dict[str, Any] = {"autodetect": detects or (dest.adds_fields and format_ in (CSV, JSON))}
        if dest.adds_fields:
            options["schemaUpdateOptions"] = sorted({*dest.schema_update_options, "ALLOW_FIELD_ADDITION"})
        if model and format_ in (CSV, JSON) and not detects and not (is_same_table and options["autodetect"]):
            made = {name.lower() for name in dest.transform}
            fields = [field.to_api_repr() for field in model.schema]
            relaxed = [
                field | {"mode": "NULLABLE"}
                if field["name"].lower() in made and field.get("mode") == "REQUIRED"
                else field
                for field in fields
            ]
            options["schema"] = {"fields": relaxed}
        return options

    def _load(
        self, step: str, files: Sequence[FileVersion], table: TableId, options: dict[str, Any]
    ) -> FinishedJob | None:
        """Loads again without the files that BigQuery names, as long as it names some."""
        reloads_left = self._work.rule.max_reload
        while True:
            good = set(self._batch.good_files)
            uris = {
                self._uploads.url_of(file.path) if self._uploads else file.url: file for file in files if file in good
            }
            if not uris:
                return None
            reference, config = self._catalog.reference(table), load_config(options)
            try:
                submit = partial(self._client.load_table_from_uri, list(uris), reference, job_config=config)
                done = self._jobs.run(step, submit, self._catalog.full(table))
            except JobFailed as failure:
                if not self._leave_out(failure, uris) or not reloads_left:
                    raise
                reloads_left -= 1
                self._work.save()
                continue
            if done.was_found:  # Without the history that knew why, the others are looked at afresh.
                self._batch.dropped += [uris[uri].url for uri in uris.keys() - set(done.job.source_uris)]
            if not self._uploads:
                self._note_overwritten_objects(done.job)
            return done

    def _leave_out(self, failure: JobFailed, uris: dict[str, FileVersion]) -> bool:
        batch, has_named = self._batch, False
        for error in failure.errors:
            message = error.get("message", "").replace("/bigstore/", "gs://")
            named = [error["location"]] if error.get("location") in uris else _named_in(message, uris)
            for uri in named if error.get("reason") in ("invalid", "notFound") else ():
                has_named = True
                if error["reason"] == "notFound":
                    batch.dropped.append(uris[uri].url)
                elif re.search("field|schema", message.replace(uri, ""), re.IGNORECASE):
                    batch.refused[uris[uri].url] = "invalid_schema", message
                else:
                    batch.refused.setdefault(uris[uri].url, ("corrupted", message))
        return has_named

    def _note_overwritten_objects(self, job: Any) -> None:
        """A URI names no generation, so the job read whatever was there when it started."""
        files, started_ns = self._batch.files, (job.started or job.ended).timestamp() * 1e9
        folder = posixpath.commonprefix([file.url for file in files]).rpartition("/")[0]
        found = Buckets(self._tail.google).files_below(folder)
        for number, file in enumerate(files):
            if (now := found.get(file.url)) and file.modified_ns < now.modified_ns <= started_ns:
                files[number] = now._replace(path=file.path)

    def _transfer(self, staging: TableId, staged: Any, table: TableId, found: Any | None) -> Callable[..., Any]:
        dest, method, target = self._dest, self._dest.transient.copy_method, self._catalog.reference(table)
        shape = {key: value for key, value in self._options.items() if key in TABLE_OPTIONS}
        is_laid_out = bool(
            shape or table.partition or (found and (found.time_partitioning or found.range_partitioning))
        )
        is_same = found is None or (found.schema == staged.schema and not found.clustering_fields)
        settings: dict[str, Any] = {"writeDisposition": self._disposition}
        settings |= {ENCRYPTION: self._options[ENCRYPTION]} if ENCRYPTION in self._options else {}
        if method == "COPY" and is_same and not (dest.needs_query or is_laid_out):
            config = bigquery.CopyJobConfig.from_api_repr({"copy": settings})
            return partial(self._client.copy_table, self._catalog.reference(staging), target, job_config=config)
        clauses = TransformQuery(self._work, self._catalog.quoted)
        values = clauses.values([field.name for field in staged.schema])
        if found:
            values = self._for_table(values, staged, found)
        where = any_of(f"{sql}\n" for sql in self._targets[table]) if dest.routes else ""
        sql = clauses.select(values, f"SELECT * FROM {self._catalog.quoted(staging)}", where=where)
        only_adds = self._disposition == APPEND and not table.partition
        has_all = found and {name.lower() for name in values} <= {field.name.lower() for field in found.schema}
        if method != "QUERY" and only_adds and has_all:  # INSERT does not count towards a table's daily changes.
            return self._query(f"INSERT INTO {self._catalog.quoted(table)} ({quote_all(values)})\n{sql}")
        settings["destinationTable"] = target.to_api_repr()
        if found is None:
            settings |= ({"timePartitioning": {"type": "DAY"}} if table.partition else {}) | shape
        elif not has_all and (table.partition or not dest.replaces):
            settings["schemaUpdateOptions"] = ["ALLOW_FIELD_ADDITION"]
        return self._query(sql, settings)

    def _for_table(self, values: dict[str, str], staged: Any, found: Any) -> dict[str, str]:
        """Casts the values to the table's types. A column that it lacks is an error, unless the rule allows it."""
        made, given = {name.lower() for name in self._dest.transform}, {f.name.lower(): f for f in staged.schema}
        stored = {field.name.lower(): field for field in found.schema}
        fitted = {}
        for name, sql in values.items():
            field = stored.get(key := name.lower())
            if field and key not in made and field.field_type != given[key].field_type:
                fitted[name] = f"CAST({sql} AS {_SQL_TYPES.get(field.field_type, field.field_type)})"
            elif field or key in made:
                fitted[name] = sql
            elif not (self._dest.transient.template or self._dest.routes or self._dest.ignore_unknown_values):
                self._start_over()
                cure = "To add it, set AllowFieldAddition; to leave it out, IgnoreUnknownValues."
                raise GuzzleError(f"The table has no column {quote(name)}.", where=found.table_id, cure=cure)
        return fitted

    def _keep_rejects(self, staging: TableId) -> None:
        clauses, table = TransformQuery(self._work, self._catalog.quoted), self._catalog.full(self._work.table.rejects)
        fields = [{"name": name, "type": type_} for name, type_ in _REJECT_COLUMNS.items()]
        self._catalog.create(table, {"schema": {"fields": fields}})
        columns = (f"{clauses.alias}.{quote(field.name)}" for field in self._catalog.template(staging).schema)
        record = f"TO_JSON_STRING(STRUCT({', '.join(columns)}))"
        values = (literal(self._batch.id), literal(NO_ROUTE), record, "CURRENT_TIMESTAMP()")
        routed = any_of(f"{sql}\n" for conditions in self._targets.values() for sql in conditions)
        sql = clauses.select(
            dict(zip(_REJECT_COLUMNS, values, strict=True)),
            f"SELECT * FROM {self._catalog.quoted(staging)}",
            where=f"NOT coalesce({routed}, false)",
        )
        insert = self._query(f"INSERT INTO {self._catalog.quoted(table)} ({quote_all(_REJECT_COLUMNS)})\n{sql}")
        self._batch.rejects = _rows_written(self._jobs.run("rejects", insert, table).job)

    def _query(self, sql: str, settings: dict[str, Any] | None = None) -> Callable[..., Any]:
        self._tail.debug(sql)
        config = bigquery.QueryJobConfig.from_api_repr({"query": settings or {}})
        return partial(self._client.query, sql, job_config=config, job_retry=None)


def _write_step(table: TableId) -> str:
    """The step's name depends only on the table, so that editing a rule after a crash repeats no write."""
    return f"write{hashlib.sha256(str(table).encode()).hexdigest()[:8]}"


def _named_in(message: str, uris: dict[str, FileVersion]) -> list[str]:
    found = [uri for uri in uris if uri in message] if "gs://" in message else []
    return [uri for uri in found if re.search(rf"{re.escape(uri)}(?![\w/-]|\.\w)", message)]


def _rows_written(job: Any) -> int:
    statistics = job._properties.get("statistics", {})
    load, copy, query = (statistics.get(kind, {}) for kind in ("load", "copy", "query"))
    last_stage = (query.get("queryPlan") or [{}])[-1]
    counts = load.get("outputRows"), copy.get("copiedRows"), query.get("numDmlAffectedRows")
    return int(next(filter(None, (*counts, last_stage.get("recordsWritten"))), 0))
