"""Column lineage: what each job does with the columns that it reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guzzle_magic.errors import GuzzleError
from guzzle_magic.ingest.schema_section import ColumnRules, SchemaSection
from guzzle_magic.jobs.base import ColumnFlow, Dataset
from guzzle_magic.lineage.graph import Graph, Node, Process
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.orchestration.offline_home import with_references
from guzzle_magic.sql.column_origins import ANY_COLUMN, Derived, Origin, Output, Tracer
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import literal, quote

_FILES = "(files)"


@dataclass(frozen=True)
class TableColumn:
    table: Node
    column: str
    """In lower case."""

    def __str__(self) -> str:
        return f"{self.table}.{with_references(self.column)}"


@dataclass(frozen=True)
class ColumnMapping:
    """How a job fills one column of its target."""

    column: str
    sql: str
    sources: frozenset[TableColumn]


@dataclass
class JobColumns:
    """The column lineage of one job."""

    target: Node | None = None
    mappings: list[ColumnMapping] = field(default_factory=list)
    passed_through: dict[Node, frozenset[str]] = field(default_factory=dict)
    """Inputs whose unknown columns reach the target unchanged, each with the columns that do not."""
    filtering: frozenset[TableColumn] = frozenset()
    """Columns that decide which rows there are: in joins, filters, grouping and keys."""
    named: frozenset[TableColumn] = frozenset()
    rules: Sequence[ColumnRules] = ()
    is_followed: bool = True
    """False for a job that may do anything with its inputs."""

    def sources_of(self, column: str) -> ColumnMapping | None:
        if mapping := next((f for f in self.mappings if f.column.lower() == column), None):
            return mapping
        sources = frozenset(
            TableColumn(node, column) for node, left_out in self.passed_through.items() if column not in left_out
        )
        return ColumnMapping(column, column, sources) if sources else None

    def filled_from(self, source: TableColumn) -> list[str]:
        reads = {source, TableColumn(source.table, ANY_COLUMN)}
        columns = [mapping.column.lower() for mapping in self.mappings if reads & mapping.sources]
        if source.table in self.passed_through and (own := self.sources_of(source.column)) and source in own.sources:
            columns.append(source.column)
        return list(dict.fromkeys(columns))


class ColumnLineage:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._flows: dict[Process, JobColumns] = {}

    def prepare(self, processes: Iterable[Process]) -> None:
        """Traces the jobs, upstream ones first: `SELECT *` needs the columns that those give their tables."""
        for process in self.graph.upstream(processes):
            if process not in self._flows:
                try:
                    self._flows[process] = _JobTracer(self, process).trace()
                except GuzzleError as error:
                    self._flows[process] = JobColumns(is_followed=False)
                    self.graph.problems[process.name] = with_references(str(error))

    def __getitem__(self, process: Process) -> JobColumns:
        return self._flows[process]

    def columns_of(self, table: Node) -> list[str] | None:
        """The columns that the table has, or will have once its jobs have run. None if that cannot be told."""
        if table.dataset.kind == "files":
            return None
        flows = [self._flows[writer] for writer in self.graph.writers[table] if writer in self._flows]
        flows = [flow for flow in flows if flow.target == table]
        stored = self.graph.inspector.schema(table.dataset.endpoint, table.dataset.name)
        if stored is None and (not flows or any(flow.passed_through or not flow.is_followed for flow in flows)):
            return None
        names = [*(column.name for column in stored or ()), *(f.column for flow in flows for f in flow.mappings)]
        return list({name.lower(): name for name in names}.values())


class _JobTracer:
    def __init__(self, flows: ColumnLineage, process: Process) -> None:
        self._flows, self._process = flows, process
        self._endpoint = ""
        self._tracer = Tracer(lambda table: flows.columns_of(self._node(table)))
        self._flow = JobColumns()

    def trace(self) -> JobColumns:
        job = self._process.job
        if (flows := job.column_flows()) is None:
            return JobColumns(is_followed=False)
        for flow in flows:
            rows = self._read(flow)
            if flow.schema:
                rows = self._apply_schema(flow.schema, rows)
            self._filter(flow.filters, rows)
            for sql in flow.expressions:
                self._tracer.expression(sql, rows, flow.alias)
            if flow.target:
                self._write(flow.target, self._apply_target(job.full_target, rows) if job.full_target else rows)
            self._note_uses()
        return self._flow

    def _read(self, flow: ColumnFlow) -> Output:
        self._endpoint = flow.endpoint
        rows = self._tracer.query(flow.query) if flow.query else Output.of_table(_FILES)
        if flow.include:
            rows = Output([self._derived(name, None, rows) for name in flow.include])
        renamed = [Derived(new, frozenset({(_FILES, old.lower())}), old) for old, new in flow.renames.items()]
        rows = _without(rows, [*flow.exclude, *flow.renames])
        return _with(rows, renamed) if renamed else rows

    def _apply_schema(self, schema: SchemaSection, rows: Output) -> Output:
        self._flow.rules = columns = schema.columns
        listed = [self._derived(c.name, c.transform_sql.value if c.transform_sql else None, rows) for c in columns]
        rows = Output(listed) if schema.strategy == "schema" else _with(rows, listed)
        self._filter([schema.filter_sql], rows)
        return rows

    def _filter(self, expressions: Iterable[str | None], rows: Output) -> None:
        for sql in filter(None, expressions):
            self._tracer.steering |= self._tracer.expression(sql, rows)

    def _derived(self, name: str, sql: str | None, rows: Output) -> Derived:
        expression = about_column(sql, quote(name)) if sql else quote(name)
        as_it_came = next((column.sql for column in rows.columns if column.name.lower() == name.lower()), name)
        return Derived(name, self._tracer.expression(expression, rows), expression[1:-1] if sql else as_it_came)

    def _apply_target(self, target: TargetSection, rows: Output) -> Output:
        added = [
            self._derived(column.name, column.sql[1:-2] if column.sql.startswith("(") else column.sql, rows)
            if column.sql
            else Derived(column.name, frozenset(), str(column.framework_column))
            for column in target.additional_columns
        ]
        added += (
            Derived(pair.name, frozenset(), literal(pair.value))
            for pair in target.truncate_partition_columns
            if not any(pair.name.lower() == column.name.lower() for column in (*rows.columns, *added))
        )
        rows = _with(rows, added)
        keys = (*target.primary_key_columns, *target.keep_latest_by)
        self._filter([target.delete_when, *map(quote, keys)], rows)
        return rows

    def _write(self, target: Dataset, rows: Output) -> None:
        flow = self._flow
        flow.target = self._flows.graph.node(target)
        flow.mappings = [
            ColumnMapping(column.name, column.sql, self._fields(column.origins)) for column in rows.columns
        ]
        flow.passed_through = {self._node(table): left_out for table, left_out in rows.unlisted.items()}
        flow.is_followed = rows.otherwise is None

    def _note_uses(self) -> None:
        """Resolves the traced tables against the current endpoint, before the next source changes it."""
        self._flow.filtering |= self._fields(self._tracer.steering)
        self._flow.named |= self._fields(self._tracer.named)
        self._tracer.steering, self._tracer.named = set(), set()

    def _fields(self, origins: Iterable[Origin]) -> frozenset[TableColumn]:
        return frozenset(TableColumn(self._node(table), column) for table, column in origins)

    def _node(self, table: str) -> Node:
        if table != _FILES:
            return self._flows.graph.node(Dataset(self._endpoint, table))
        files = (node for node in self._process.inputs if node.dataset.kind == "files")
        return next(files, None) or self._flows.graph.node(Dataset(self._endpoint, "(web service)", "files"))


def _without(rows: Output, names: Iterable[str]) -> Output:
    gone = frozenset(name.lower() for name in names)
    columns = [column for column in rows.columns if column.name.lower() not in gone]
    return Output(columns, {table: left_out | gone for table, left_out in rows.unlisted.items()}, rows.otherwise)


def _with(rows: Output, columns: Sequence[Derived]) -> Output:
    by_name = {column.name.lower(): column for column in (*rows.columns, *columns)}
    return Output(list(by_name.values()), _without(rows, by_name).unlisted, rows.otherwise)
