"""The schema in Spark's catalog that holds a Delta repository."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from guzzle_magic.engines.conflict_retries import retrying_conflicts
from guzzle_magic.engines.spark.errors import in_users_terms, is_from_spark, silence_duplicate_reports
from guzzle_magic.errors import GuzzleError, SqlError
from guzzle_magic.repository.backend import unusable
from guzzle_magic.sql.parsing import TableName
from guzzle_magic.sql.quoting import literal, quote

JOURNAL_COLUMNS = "table_name string, row_key string, revision bigint, content string"
ATTEMPTS_AFTER_CONFLICT = 30

# Stopping a job cancels what its thread has asked of Spark. The record of that stop must go through.
_threads = ThreadPoolExecutor(16, "guzzle-repository")


class SparkSchema:
    def __init__(self, spark: Any, name: str, folder: str | None = None) -> None:
        """With `folder`, the tables' files are kept there instead of where the catalog would put them."""
        self._spark, self.name, self._folder = spark, name, folder
        self._quoted = ".".join(map(quote, TableName.parse(name).parts))
        self.journal, self.leases = self.name_of("guzzle_journal"), self.name_of("guzzle_lease")

    def name_of(self, table: str) -> str:
        return f"{self._quoted}.{table}"

    def table_statements(self) -> list[str]:
        def location(table: str) -> str:
            return f" LOCATION {literal(f'{self._folder}/{table}')}" if self._folder else ""

        return [
            f"CREATE TABLE IF NOT EXISTS {self.journal} ({JOURNAL_COLUMNS}) USING delta PARTITIONED BY (table_name)"
            f"{location('guzzle_journal')} TBLPROPERTIES ('delta.autoOptimize.autoCompact' = 'true')",
            # Two claims on one lease must conflict, which weaker isolation and row-level concurrency do not promise.
            f"CREATE TABLE IF NOT EXISTS {self.leases} (name string, holder string, expires bigint) USING delta"
            f"{location('guzzle_lease')} TBLPROPERTIES ('delta.isolationLevel' = 'Serializable',"
            " 'delta.enableDeletionVectors' = 'false', 'delta.autoOptimize.autoCompact' = 'true')",
        ]

    def schema_statement(self) -> str:
        return f"CREATE SCHEMA IF NOT EXISTS {self._quoted}"

    def create(self, views: Sequence[str]) -> None:
        """Makes only what is missing, since even IF NOT EXISTS needs the right to create."""
        silence_duplicate_reports()
        try:
            present = {row.tableName for row in self.run(f"SHOW TABLES IN {self._quoted}", is_users=True)}
        except SqlError:
            present = set()
            self.run(self.schema_statement())
        if not {"guzzle_journal", "guzzle_lease"} <= present:
            for statement in (*self.table_statements(), *views):
                self.run(statement)

    def run(self, sql: str, *, is_users: bool = False) -> list[Any]:
        """With `is_users`, a SqlError is raised as it is, and not as a fault of the repository."""
        try:
            return retrying_conflicts(lambda: self._collect(sql), attempts=ATTEMPTS_AFTER_CONFLICT, seconds=1)
        except GuzzleError as error:
            if is_users and isinstance(error, SqlError):
                raise
            raise unusable(self.name, error) from error

    def _collect(self, sql: str) -> list[Any]:
        try:
            return _threads.submit(lambda: self._spark.sql(sql).collect()).result()
        except Exception as caught:
            if is_from_spark(caught) or isinstance(caught, OSError):
                raise in_users_terms(caught) from caught
            raise
