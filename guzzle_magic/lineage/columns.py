"""Column lineage: what each job does with the columns that it reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset
from guzzle_magic.jobs.checks.findings import CheckedRows
from guzzle_magic.jobs.constraint_checks import ConstraintChecksJob
from guzzle_magic.jobs.housekeeping.job import HousekeepingJob
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.processing import ProcessingJob
from guzzle_magic.jobs.recon import ReconJob
from guzzle_magic.jobs.tabular import RelationProperties, target_tables
from guzzle_magic.lineage.graph import Graph, Node, Process
from guzzle_magic.loading.sections import TargetSection
from guzzle_magic.orchestration.offline_home import with_references
from guzzle_magic.sql.column_origins import ANY_COLUMN, Derived, Origin, Output, Tracer
from guzzle_magic.sql.lexing import about_column
from guzzle_magic.sql.quoting import literal, quote

_FILES = "(files)"


@dataclass(frozen=True)
class Field:
    table: Node
    column: str
    """In lower case."""

    def __str__(self) -> str:
        return f"{self.table}.{with_references(self.column)}"


@dataclass(frozen=True)
class Filling:
    """How a job fills one column of its target."""

    column: str
    sql: str
    sources: frozenset[Field]


@dataclass
class Flow:
    target: Node | None = None
    fillings: list[Filling] = field(default_factory=list)
    passed: dict[Node, frozenset[str]] = field(default_factory=dict)
    """Inputs whose columns are not known, but reach the target under their own names: all but the given ones."""
    steering: frozenset[Field] = frozenset()
    named: frozenset[Field] = frozenset()
    is_followed: bool = True
    """False for a job that may do anything with its inputs."""

    def sources_of(self, column: str) -> Filling | None:
        if filling := next((f for f in self.fillings if f.column.lower() == column), None):
            return filling
        sources = frozenset(Field(node, column) for node, left_out in self.passed.items() if column not in left_out)
        return Filling(column, column, sources) if sources else None

    def filled_from(self, source: Field) -> list[str]:
        reads = {source, Field(source.table, ANY_COLUMN)}
        columns = [filling.column.lower() for filling in self.fillings if reads & filling.sources]
        if source.table in self.passed and (own := self.sources_of(source.column)) and source in own.sources:
            columns.append(source.column)
        return list(dict.fromkeys(columns))


class Flows:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._flows: dict[Process, Flow] = {}

    def prepare(self, processes: Iterable[Process]) -> None:
        """Feeding jobs come first, since `*` needs the columns that they give their tables."""
        for process in self.graph.upstream(processes):
            if process not in self._flows:
                try:
                    self._flows[process] = _FlowReader(self, process).flow()
                except GuzzleError as error:
                    self._flows[process] = Flow(is_followed=False)
                    self.graph.problems[process.name] = with_references(str(error))

    def __getitem__(self, process: Process) -> Flow:
        return self._flows[process]

    def columns_of(self, table: Node) -> list[str] | None:
        """The columns that the table has, or will have once its jobs have run. None if that cannot be told."""
        if table.dataset.kind == "files":
            return None
        flows = [self._flows[writer] for writer in self.graph.writers[table] if writer in self._flows]
        flows = [flow for flow in flows if flow.target == table]
        stored = self.graph.inspector.schema(table.dataset.endpoint, table.dataset.name)
        if stored is None and (not flows or any(flow.passed or not flow.is_followed for flow in flows)):
            return None
        names = [*(column.name for column in stored or ()), *(f.column for flow in flows for f in flow.fillings)]
        return list({name.lower(): name for name in names}.values())


class _FlowReader:
    def __init__(self, flows: Flows, process: Process) -> None:
        self._flows, self._process = flows, process
        self._endpoint = ""
        self._tracer = Tracer(lambda table: flows.columns_of(self._node(table)))
        self._flow = Flow()

    def flow(self) -> Flow:
        match job := self._process.job:
            case ProcessingJob():
                self._load(self._read(job.source.endpoint, job.source.properties), job.full_target)
            case IngestionJob():
                self._load(self._ingested(job), job.full_target)
            case ReconJob():
                for side, section in job.sides.items():
                    metrics = [metric.sql_for(side) for metric in job.recon.recon_metrics.values()]
                    self._check(section, metrics, [*job.recon.grouping_columns, *job.keys_of(side)])
            case ConstraintChecksJob():
                names = [*job.source.grouping_columns, *job.source.primary_keys]
                self._check(job.source, [text.sql for text in job.expressions()], names)
            case HousekeepingJob():
                self._keep_house(job)
            case _:
                self._flow.is_followed = False
        self._note_uses()
        return self._flow

    def _read(self, endpoint: str, properties: RelationProperties) -> Output:
        self._endpoint = endpoint
        is_tabular = properties.table or properties.own_query()[1]
        rows = self._tracer.query(properties.full_query()) if is_tabular else Output.of_table(_FILES)
        if properties.include_columns:
            rows = Output([self._derived(name, None, rows) for name in properties.include_columns])
        return _without(rows, properties.exclude_columns)

    def _ingested(self, job: IngestionJob) -> Output:
        rows, schema = self._read(job.source.endpoint, job.source.properties), job.schema_
        if mapping := job.source.column_mapping:
            renamed = [Derived(new, frozenset({(_FILES, old.lower())}), old) for old, new in mapping.items()]
            rows = _with(_without(rows, mapping), renamed)
        listed = [
            self._derived(c.name, c.transform_sql.value if c.transform_sql else None, rows) for c in schema.columns
        ]
        rows = Output(listed) if schema.strategy == "schema" else _with(rows, listed)
        if schema.filter_sql:
            self._tracer.steering |= self._tracer.expression(schema.filter_sql, rows)
        return rows

    def _derived(self, name: str, sql: str | None, rows: Output) -> Derived:
        expression = about_column(sql, quote(name)) if sql else quote(name)
        as_it_came = next((column.sql for column in rows.columns if column.name.lower() == name.lower()), name)
        return Derived(name, self._tracer.expression(expression, rows), expression[1:-1] if sql else as_it_came)

    def _load(self, rows: Output, target: TargetSection) -> None:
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
        for sql in filter(None, [target.delete_when, *map(quote, keys)]):
            self._tracer.steering |= self._tracer.expression(sql, rows)
        self._write(next(target_tables(target)), rows)

    def _check(self, section: CheckedRows, expressions: Sequence[str], names: Sequence[str]) -> None:
        rows = self._read(section.endpoint, section.properties)
        for sql in (*expressions, *map(quote, names)):
            self._tracer.expression(sql, rows, section.alias.strip("`"))
        self._note_uses()

    def _keep_house(self, job: HousekeepingJob) -> None:
        section = job.housekeeping
        self._endpoint, rows = section.endpoint, Output.of_table(section.properties.table)
        names = [section.housekeeping_column]
        for strategy in section.retention_strategies:
            names += (*strategy.strict_retention_grain, *(name for values in strategy.partitions for name in values))
        for name in names:
            self._tracer.steering |= self._tracer.expression(quote(name), rows)
        if section.operation == "move":
            self._write(Dataset(section.endpoint, str(section.properties.secondary_table)), self._tracer.expanded(rows))

    def _write(self, target: Dataset, rows: Output) -> None:
        flow = self._flow
        flow.target = self._flows.graph.node(target)
        flow.fillings = [Filling(column.name, column.sql, self._fields(column.origins)) for column in rows.columns]
        flow.passed = {self._node(table): left_out for table, left_out in rows.unlisted.items()}
        flow.is_followed = rows.otherwise is None

    def _note_uses(self) -> None:
        """Table names mean nothing without their endpoint, so they are settled before the next is read."""
        self._flow.steering |= self._fields(self._tracer.steering)
        self._flow.named |= self._fields(self._tracer.named)
        self._tracer.steering, self._tracer.named = set(), set()

    def _fields(self, origins: Iterable[Origin]) -> frozenset[Field]:
        return frozenset(Field(self._node(table), column) for table, column in origins)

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
