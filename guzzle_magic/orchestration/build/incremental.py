"""Refreshes an overwritten table from only the rows that one of its inputs has gained.

The table ends as a full rebuild would leave it. Wherever that is in doubt, `NeedsFullRebuild` says why.
"""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from guzzle_magic.errors import DataError, SqlError, UnsupportedSql, counted, listing
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.processing import ProcessingJob
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.loading.load import Source, load
from guzzle_magic.orchestration.build.definitions import Resource
from guzzle_magic.orchestration.build.incremental_query import NeedsFullRebuild, combining_functions
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.build.records import BuildRecord, InputChange
from guzzle_magic.orchestration.build.results import Refresh
from guzzle_magic.orchestration.build.tables import TableReader
from guzzle_magic.plugins.datastores import RunsQueries
from guzzle_magic.plugins.engines import Relation, count_rows
from guzzle_magic.plugins.targets import Target
from guzzle_magic.runtime.engine_selection import EMBEDDED
from guzzle_magic.sql.parsing import TableName, parse, table_references, with_tables
from guzzle_magic.sql.quoting import quote, table_text
from guzzle_magic.sql.types import STRING, are_same

# The settings under which a table holds just its query's rows.
_PLAIN_SOURCE = {"endpoint", "optional_columns", "table", "sql", "filter"}
_PLAIN_TARGET = {
    *("endpoint", "operation", "table", "primary_key_columns", "partition_columns", "allow_empty_source"),
    *("on_schema_change", "auto_create_table", "merge_schema", "overwrite_schema", "deletion_vectors"),
}


def refresh_incrementally(project: Project, job: Job, context: RunContext, change: InputChange) -> Refresh:
    """Loads nothing in a preview, or if the result says that the job needs a full rebuild."""
    try:
        increment = Increment(project, plain := _plain_query(job), context, change)
        with job.checked(context) as checking, Destination.open(checking, plain.full_target) as destination:
            source = increment.source_for(destination)
            if not context.is_preview:
                # The stored rows have shown that the whole result is not empty.
                destination.section = destination.section.model_copy(update={"allow_empty_source": True})
                load(destination, source)
    except NeedsFullRebuild as reason:
        return Refresh(False, f"It is rebuilt in full, because {reason}.")
    added = counted(count_rows(context.engine, increment.added), "new row")
    return Refresh(True, f"It is refreshed incrementally, from {added}.")


def _plain_query(job: Job) -> ProcessingJob:
    if not isinstance(job, ProcessingJob):
        raise NeedsFullRebuild("it is not a SQL job")
    for section, plain in ((job.source, _PLAIN_SOURCE), (job.target, _PLAIN_TARGET)):
        given = section.model_dump(exclude_defaults=True, warnings=False)
        given |= given.pop("properties")
        if others := sorted(key for key, value in given.items() if value and key not in plain):
            raise NeedsFullRebuild(f"it sets {listing(others)}")
    return job


class Increment:
    """The rows that a job's input has gained, and how its query's result over them joins the stored one."""

    def __init__(self, project: Project, job: ProcessingJob, context: RunContext, change: InputChange) -> None:
        self._project, self._context, self._change, self._engine = project, context, change, context.engine
        self._definition, grown = project.jobs[context.run.name], change.table
        self._endpoint, self._query = job.source.endpoint, job.source.properties.full_query()
        if context.engine.name != EMBEDDED:
            raise NeedsFullRebuild("it runs on Spark")
        for one in self._definition.inputs:
            if project.is_view(one) or not (one.key in change.last.inputs and one.key in change.now.inputs):
                raise NeedsFullRebuild(f"it reads the view {one.name}")
        if (added := self._reader(grown).added_rows(*change.versions_of(grown))) is None:
            raise NeedsFullRebuild(f"{grown.name} has not just gained rows, as far as its log shows")
        self.added, self._mention = added, self._only_mention_of(grown)
        names = {name.lower() for one in self._definition.inputs for name in self._reader(one).column_names()}
        self._functions = combining_functions(self._query, self._mention, names)
        for other in (one for one in self._definition.inputs if one != grown):
            if not self._reader(other).has_same_rows(*change.versions_of(other)):
                raise NeedsFullRebuild(f"{other.name} has changed too")

    def source_for(self, destination: Destination) -> Source:
        target, functions = destination.target, self._functions
        self._require_last_result(destination)
        query = with_tables(self._query, {TableName.of(self._mention).parts: self.added.name}.get)
        try:
            rows = self._context.datastore(self._endpoint).require(RunsQueries).query(self._engine, query)
            if not are_same(rows.schema, target.schema):
                raise NeedsFullRebuild("its table's columns are not just those of its query")
            # Staged here, so that an overflow in a partial sum leads to a full rebuild, whose total may fit.
            rows = rows if functions is None else self._engine.stage(self._combined(target, rows, functions))
        except (SqlError, DataError, UnsupportedSql) as error:
            raise NeedsFullRebuild("its query fails on the new rows alone") from error
        return Source(rows, rows.names, only_adds=functions is None)

    def _require_last_result(self, destination: Destination) -> None:
        """Asked with the table's lock held, since any other run may have written it by now."""
        last, state = self._change.last, destination.target.state
        assert self._definition.target and last.table
        table = TableReader(self._context, self._definition.target)
        if not destination.is_delta:
            raise NeedsFullRebuild("its table is in a database")
        is_last = state and BuildRecord.of(destination.ledger.last_load()) == last
        if not (is_last and state and (seen := table.at(state.version)) and table.has_same_rows(last.table, seen)):
            raise NeedsFullRebuild("its table was changed by something else")

    def _only_mention_of(self, grown: Resource) -> exp.Table:
        def mentions(wanted: Resource) -> list[exp.Table]:
            address = self._project.address
            return [
                table
                for table in table_references(parse(self._query))
                if address(Resource(self._endpoint, table_text(TableName.of(table).parts))) == address(wanted)
            ]

        if self._definition.target and mentions(self._definition.target):
            raise NeedsFullRebuild("it reads its own table")
        if len(found := mentions(grown)) != 1:
            raise NeedsFullRebuild(f"it reads {grown.name} more than once")
        return found[0]

    def _reader(self, table: Resource) -> TableReader:
        return TableReader(self._context, table, self._definition.columns)

    def _combined(self, target: Target, new: Relation, functions: Sequence[str | None]) -> Relation:
        """The stored groups and the new rows' groups, grouped again."""
        items, keys = [], []
        for column, function in zip(new.schema, functions, strict=True):
            name, type_ = quote(column.name), column.type
            if type_.is_nested or (type_.is_floating and function in ("sum", None)):
                raise NeedsFullRebuild(f"{column.name} is a {type_}, whose value could depend on the order of the rows")
            if type_ == STRING and column.name in target.partition_by:
                raise NeedsFullRebuild(f"its partitions do not tell an empty {column.name} from NULL")
            items.append(f"CAST({function}(g.{name}) AS {type_}) AS {name}" if function else f"g.{name}")
            keys += [] if function else [f"g.{name}"]
        both = f"(SELECT * FROM {target.rows()} UNION ALL SELECT * FROM {new}) g"
        return self._engine.view(f"SELECT {', '.join(items)} FROM {both}{' GROUP BY ' * bool(keys)}{', '.join(keys)}")
