"""The ingestion job type: what it reads and writes, and its SQL."""

from __future__ import annotations

from collections.abc import Iterator

from guzzle_magic.jobs.base import ColumnFlow, Dataset, SqlText, tables_named
from guzzle_magic.jobs.ingestion.settings import IngestionSettings
from guzzle_magic.jobs.tabular import scripts, target_sql, target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.rejects import reject_table
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import quote


class IngestionJob(IngestionSettings):
    """Loads files or a table into a table, checking every row and keeping the invalid ones."""

    def reads(self) -> Iterator[Dataset]:
        if pattern := self.source.properties.source_file_pattern:
            yield Dataset(self.source.endpoint, pattern, "files")
        yield from self.source.properties.tables(self.source.endpoint)
        for rule in (text.sql for text in self.sql_texts() if text.key[0] == "schema"):
            yield from (Dataset(self.target.endpoint, name) for name in tables_named(f"SELECT {rule}\n"))

    def writes(self) -> Iterator[Dataset]:
        yield from target_tables(self.target)
        if self.reject:
            (endpoint, table), path = reject_table(self.reject, self.target), self.reject.properties.path
            yield Dataset(endpoint, table) if path is None else Dataset(endpoint, path, "files")

    def column_flows(self) -> list[ColumnFlow]:
        source, target = self.source, next(target_tables(self.full_target))
        renames = source.column_mapping or {}
        return [source.properties.column_flow(source.endpoint, renames=renames, schema=self.schema_, target=target)]

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        for number, column in enumerate(self.schema_.columns):
            for key, rule in (("transform_sql", column.transform_sql), ("validate_sql", column.validate_sql)):
                if rule and rule.value:
                    yield SqlText(("schema", "columns", number, key), about_column(rule.value, quote(column.name)))
        if self.schema_.filter_sql:
            yield SqlText(("schema", "filter_sql"), self.schema_.filter_sql)
        yield from target_sql(self.target)
        if self.reject:
            yield from scripts("reject", reject_table(self.reject, self.target)[0], self.reject.properties)

    def run(self, context: RunContext) -> None:
        from guzzle_magic.jobs.ingestion.run import ingest

        ingest(self, context)
