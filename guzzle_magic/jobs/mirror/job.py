"""The mirror job type: what it reads and writes, and its SQL."""

from __future__ import annotations

from collections.abc import Iterator

from guzzle_magic.jobs.base import Dataset, SqlText
from guzzle_magic.jobs.mirror.settings import MirrorSettings, has_wildcards
from guzzle_magic.loading.context import RunContext
from guzzle_magic.sql.quoting import name_parts, table_text

EVERY_TABLE = "*.*"


class MirrorJob(MirrorSettings):
    """Copies a database's tables. After each run, each copy equals its source."""

    def reads(self) -> Iterator[Dataset]:
        return _datasets(self.source.endpoint, [entry.name for entry in self.source.tables])

    def writes(self) -> Iterator[Dataset]:
        return _datasets(self.target.endpoint, [entry.target_table or entry.name for entry in self.source.tables])

    def sql_texts(self) -> Iterator[SqlText]:
        for number, entry in enumerate(self.source.tables):
            if entry.filter:
                query = f"SELECT * FROM {entry.name} WHERE {entry.filter}\n"
                yield SqlText(("source", "tables", number, "filter"), query, self.source.endpoint)

    def run(self, context: RunContext) -> None:
        from guzzle_magic.jobs.mirror.run import mirror

        mirror(self, context)


def _datasets(endpoint: str, patterns: list[str]) -> Iterator[Dataset]:
    """Only the database knows which schema is its default, so a name is given both with and without its schema."""
    for pattern in patterns or [EVERY_TABLE]:
        yield Dataset(endpoint, pattern)
        if "${" not in pattern and len(parts := name_parts(pattern)) == 2:
            yield Dataset(endpoint, parts[1] if has_wildcards(pattern) else table_text(parts[1:]))
