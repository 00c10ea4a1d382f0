"""BigQuery as tail's destination."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from google.cloud import bigquery

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.batches import TailBatch
from guzzle_magic.tail.bigquery.batch_writer import BigQueryWriter, staging_table
from guzzle_magic.tail.bigquery.catalog import BigQueryCatalog
from guzzle_magic.tail.bigquery.jobs import Jobs, chosen_project
from guzzle_magic.tail.bigquery.options import APPEND, REPLACE, load_config, load_options
from guzzle_magic.tail.bigquery.uploads import StagedFiles
from guzzle_magic.tail.buckets import split
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination
from guzzle_magic.tail.files import CSV, JSON, FileVersion
from guzzle_magic.tail.google import explaining
from guzzle_magic.tail.partition_copies import (
    NULL_PARTITION,
    partition_copies,
    partition_ids,
    partition_query,
    source_table,
)
from guzzle_magic.tail.rules import Action, ActionRequest, Rule
from guzzle_magic.tail.tables import TableId

Submit = Callable[..., Any]
_LEGACY_TABLE = re.compile(r"\b(FROM|JOIN)\s*\[", re.IGNORECASE)


class BigQueryDestination(TailDestination):
    def __init__(self, tail: TailContext) -> None:
        self._tail, self._client, self._project = tail, tail.google.bigquery, tail.google.project
        self._catalog = BigQueryCatalog(tail.google)
        source_bucket = split(tail.source)[0] if tail.source.startswith("gs://") else ""
        self._bucket = (
            split(tail.options.bucket or "")[0] or source_bucket or f"{self._project.replace('-', '_')}_bqtail"
        )

    def scope(self, rule: Rule) -> str:
        table = rule.dest.table.strip("`").replace(":", ".")
        return f"bigquery {table if table.count('.') > 1 else f'{self._project}.{table}'}"

    def names(self, rule: Rule, batch: TailBatch) -> dict[str, str]:
        table = self._catalog.full(TableId.parse(batch.table).whole)
        project = batch.project or self._project
        return {"DestTable": str(table), "ProjectID": project, "TempTable": str(self._staging(rule, batch) or "")}

    def project_for(self, rule: Rule, batch: TailBatch) -> str:
        balancer = rule.dest.transient.balancer
        with explaining():
            return chosen_project(self._client, balancer, batch.id) if balancer.project_ids else ""

    def loads_in_place(self, rule: Rule) -> bool:
        source = self._tail.source
        return source.startswith("gs://") and bool(rule.prefix) and rule.prefix in f"/{split(source)[1]}/"

    def can_continue(self, rule: Rule, file: FileVersion) -> bool:
        """False if the file is compressed or in wide characters, or if only BigQuery knows whether it has a header."""
        dest = rule.dest
        finds_header = (dest.detects_schema or dest.adds_fields) and dest.skip_leading_rows is None
        is_wide = (dest.encoding or "").upper().startswith(("UTF-16", "UTF-32"))
        return not file.ending[1] and ((file.format or dest.source_format) == JSON or not (finds_header or is_wide))

    def load(self, work: BatchLoad) -> None:
        with explaining():
            BigQueryWriter(self._tail, self._catalog, work, self._uploads(work)).run()
        tables = () if work.rule.dest.expiry else (str(table.whole) for table in work.targets)
        work.batch.marks = {table: self.mark(table) for table in tables}

    def mark(self, table: str) -> str:
        with explaining():
            found = self._catalog.find(TableId.parse(table))
        return str(found.created) if found else ""

    def loaded_as(self, work: BatchLoad, files: list[FileVersion]) -> list[FileVersion]:
        return uploads.copies(files) if (uploads := self._uploads(work)) else files

    def clean_up(self, work: BatchLoad) -> None:
        with explaining():
            if staging := self._staging(work.rule, work.batch):
                self._catalog.drop(staging)
        if uploads := self._uploads(work):
            uploads.remove()

    def has_table(self, table: TableId) -> bool:
        with explaining():
            return self._catalog.find(table) is not None

    def act(self, work: BatchLoad, action: Action, sql: str, step: str) -> None:
        request, catalog = action.request, self._catalog
        with explaining():
            if dropped := work.named(request.table):
                catalog.drop(dropped)
                return
            if request.multi_partition:
                self._copy_partitions(work, request, step)
                return
            source, table = work.named(request.source), work.named(request.dest)
            if table:
                catalog.find_or_copy(table, work.named(request.template))
            writes = APPEND if request.append or action.action == "insert" else REPLACE
            if sql:
                submit = self._query(request, sql, table, writes)
            elif source and table:
                submit = self._copy(source, table, writes)
            elif source:
                submit = self._export(work, request, source)
            else:
                assert table
                submit = self._load(work, request, table, writes)
            location = catalog.location(table or source or next(iter(work.targets)))
            Jobs(self._tail, work.batch.id, location).run(step, submit)

    def _copy(self, source: TableId, table: TableId, writes: str) -> Submit:
        config = bigquery.CopyJobConfig(write_disposition=writes)
        return partial(self._client.copy_table, *map(self._catalog.reference, (source, table)), job_config=config)

    def _copy_partitions(self, work: BatchLoad, request: ActionRequest, step: str) -> None:
        """Each partition has a job of its own, so a second try repeats none."""
        catalog = self._catalog
        whole = catalog.full(source_table(work, request))
        location = catalog.location(whole)
        if sql := partition_query(work, request, whole):
            config = bigquery.QueryJobConfig(use_legacy_sql=bool(_LEGACY_TABLE.search(sql)))
            ids = partition_ids(self._client.query_and_wait(sql, job_config=config, location=location))
        else:
            ids = sorted(self._client.list_partitions(catalog.reference(whole)))
            if NULL_PARTITION in ids:
                ids.remove(NULL_PARTITION)
                self._tail.report.warn(f"The partition {NULL_PARTITION} of {whole} was not copied.")
        for id_, source, table in partition_copies(work, request, ids):
            catalog.find_or_copy(table, work.named(request.template))
            submit = self._copy(source, table, APPEND if request.append else REPLACE)
            Jobs(self._tail, work.batch.id, location).run(f"{step}_{id_}", submit)

    def _query(self, request: ActionRequest, sql: str, table: TableId | None, writes: str) -> Submit:
        self._tail.debug(sql)
        config = bigquery.QueryJobConfig(use_legacy_sql=request.use_legacy)
        if request.dataset_id:
            config.default_dataset = f"{self._project}.{request.dataset_id}"
        if table:
            config.destination, config.write_disposition = self._catalog.reference(table), writes
        return partial(self._client.query, sql, job_config=config, job_retry=None)

    def _export(self, work: BatchLoad, request: ActionRequest, source: TableId) -> Submit:
        url = work.variables.in_path(request.dest_url)
        file = FileVersion(url, url, 0, 0)
        format_ = request.format.upper() or file.format or CSV
        settings = {
            "destinationFormat": format_,
            "compression": request.compression.upper() or ("GZIP" if file.ending[1] == ".gz" else None),
            "fieldDelimiter": request.field_delimiter,
            "printHeader": request.include_header,
            "useAvroLogicalTypes": request.use_avro_logical_types if format_ == "AVRO" else None,
        }
        config = bigquery.ExtractJobConfig.from_api_repr(
            {"extract": {k: v for k, v in settings.items() if v is not None}}
        )
        return partial(self._client.extract_table, self._catalog.reference(source), url, job_config=config)

    def _load(self, work: BatchLoad, request: ActionRequest, table: TableId, writes: str) -> Submit:
        reference = self._catalog.reference(table)
        if request.data:
            if (found := self._catalog.find(table)) is None:
                raise GuzzleError("The table does not exist.", where=str(table), cure="Create it, or name a Template.")
            config = bigquery.LoadJobConfig(schema=found.schema, write_disposition=writes)
            records = work.variables.in_data(request.records)
            return partial(self._client.load_table_from_json, records, reference, job_config=config)
        named = [work.variables.in_path(uri) for uri in request.source_uris if uri not in ("$LoadURIs", "$URLs")]
        uris = named or [file.url for file in self.loaded_as(work, work.batch.good_files)]
        format_ = FileVersion("", uris[0], 0, 0).format or request.source_format or CSV
        config = load_config({"writeDisposition": writes} | load_options(request, format_))
        return partial(self._client.load_table_from_uri, uris, reference, job_config=config)

    def _staging(self, rule: Rule, batch: TailBatch) -> TableId | None:
        return staging_table(rule, self._catalog.full(TableId.parse(batch.table)), batch)

    def _uploads(self, work: BatchLoad) -> StagedFiles | None:
        return None if self.loads_in_place(work.rule) else StagedFiles(self._tail, self._bucket, work)
