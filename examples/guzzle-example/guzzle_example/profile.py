"""A job type."""

from collections.abc import Iterator

from pydantic import Field

from guzzle_magic.config.model import EndpointName, Model
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.tabular import SqlRelationProperties, target_sql, target_tables
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.sql.quoting import literal, quote


class ProfiledRows(Model):
    endpoint: EndpointName = Field(description="Where the rows are.")
    properties: SqlRelationProperties = Field(description="The table or query.")


class ProfileJob(Job):
    """Counts the missing and the distinct values of each column."""

    source: ProfiledRows = Field(description="What to profile.")
    target: TargetSection = Field(description="Gets a row for each column.")
    count_distinct: bool = Field(True, description="Also count distinct values, which takes longer.")

    @property
    def checked_target(self) -> TargetSection:
        return self.target

    def reads(self) -> Iterator[Dataset]:
        return self.source.properties.tables(self.source.endpoint)

    def writes(self) -> Iterator[Dataset]:
        return target_tables(self.target)

    def sql_texts(self) -> Iterator[SqlText]:
        yield from self.source.properties.sql_texts("source", self.source.endpoint)
        yield from target_sql(self.target)

    def run(self, context: RunContext) -> None:
        source, target, engine = self.source, self.target, context.engine
        with Destination.open(context, target) as destination:
            if not destination.has_appended_in_stage():
                context.run_script(source.endpoint, source.properties.pre_sql)
                rows = engine.stage(source.properties.read(context, source.endpoint))
                counts = (f"SELECT {self._counts(name)} FROM {rows}" for name in rows.names)
                profile = engine.view(" UNION ALL ".join(counts))
                load(destination, Source(profile, profile.names))
            context.run_script(source.endpoint, source.properties.post_sql)
            context.run_script(target.endpoint, target.properties.post_sql)

    def _counts(self, name: str) -> str:
        counts = f"{literal(name)} AS column_name, count(*) - count({quote(name)}) AS missing"
        return f"{counts}, count(DISTINCT {quote(name)}) AS distinct_values" if self.count_distinct else counts
