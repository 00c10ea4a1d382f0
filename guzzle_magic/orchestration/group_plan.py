"""Turns a group's file into the steps to run and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial

from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder
from guzzle_magic.config.parameters import DATE_FORMAT, Layer, job_layer
from guzzle_magic.config.secret_fields import masked
from guzzle_magic.config.validation import problem_at
from guzzle_magic.errors import ConfigErrors, GuzzleError, Stopped, UsageError, nearest
from guzzle_magic.jobs.base import Dataset
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.orchestration.dependencies import Access, Edge, address_in, derived_edges, refuse_cycles
from guzzle_magic.orchestration.group_file import ROW_VALUE, GroupEntry, JobGroup, RowQuery
from guzzle_magic.orchestration.group_selectors import read_group
from guzzle_magic.plugins.datastores import RunsQueries
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.repository.digests import digest
from guzzle_magic.runtime.engine_selection import EngineSelector
from guzzle_magic.runtime.execution_context import ExecutionContext
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.secret_masking import redact

MOST_ROWS = 10_000


@dataclass(frozen=True)
class GroupStep:
    """One run of one job: an entry of the group, or one row of an entry with `for_each`."""

    job: str
    entry: GroupEntry
    number: int
    """The entry's place in the list."""
    from_file: Mapping[str, str]
    from_row: Mapping[str, str]
    label: str = ""
    """Unique in the group."""
    key: str = ""
    """Identifies the job and its parameters, so that a resumed run finds the step even if the list was reordered."""

    @property
    def parameters(self) -> dict[str, str]:
        return {**self.from_file, **self.from_row}

    @property
    def layers(self) -> tuple[Layer, Layer]:
        return Layer("the group's entry", self.from_file), Layer("", self.from_row, is_trusted=False)


@dataclass(frozen=True)
class GroupPlan:
    group: JobGroup
    steps: Sequence[GroupStep]
    edges: Sequence[Edge]
    documents: Mapping[str, Section]
    """Each job's file."""
    empty: Sequence[str]
    """Labels for the `for_each` entries whose query gave no rows. Other steps may still depend on them."""


def plan_group(execution: ExecutionContext, name: str) -> GroupPlan:
    scope, document = execution.scope(), execution.home.document(Folder.JOB_GROUP, name)
    group = read_group(
        execution.home, document, scope.reading, {**execution.arguments, "environment": scope.environment_name}
    )
    steps: list[GroupStep] = []
    for number, (job, entry) in enumerate(group.entries):
        try:
            steps += _steps_of(scope, GroupStep(job, entry, number, entry.job_parameters, {}))
        except Stopped:
            raise
        except GuzzleError as error:
            raise problem_at(document, ("jobs", number), str(error)) from error
    filled = {step.number for step in steps}
    unfilled = [GroupStep(job, entry, n, {}, {}) for n, (job, entry) in enumerate(group.entries) if n not in filled]
    steps = with_labels(steps)
    empty = [
        replace(step, label=f"{step.entry.id or step.job} (entry {step.number + 1}, no rows)") for step in unfilled
    ]
    documents = job_documents(document, steps, partial(job_document, execution.home))
    edges = explicit_edges(group, [*steps, *empty])
    if group.auto_dependency:
        edges += derived_edges({step.label: _access(execution, step, documents[step.job]) for step in steps}, edges)
    refuse_cycles(edges, document.place.file)
    return GroupPlan(group, steps, edges, documents, [step.label for step in empty])


def with_labels(steps: Sequence[GroupStep]) -> list[GroupStep]:
    sharing = Counter(step.entry.id or step.job for step in steps)
    labels: Counter[str] = Counter()
    keys: Counter[str] = Counter()
    result = []
    for step in steps:
        label = step.entry.id or step.job
        if sharing[label] > 1 and (values := masked(dict(step.from_row or step.from_file))):
            label = redact(f"{label} ({', '.join(f'{name}={value}' for name, value in values.items())})")
        key = f"{step.job} {digest(step.parameters)}"
        labels[label] += 1
        keys[key] += 1
        label += f" #{labels[label]}" if labels[label] > 1 else ""
        result.append(replace(step, label=label, key=f"{key} {keys[key]}"))
    return result


def job_documents(group: Section, steps: Iterable[GroupStep], read: Callable[[str], Section]) -> dict[str, Section]:
    documents, problems = {}, []
    for job, number in {step.job: step.number for step in steps}.items():
        try:
            documents[job] = read(job)
        except UsageError as error:
            problems.append(problem_at(group, ("jobs", number), str(error)))
    if problems:
        raise ConfigErrors(problems)
    return documents


def explicit_edges(group: JobGroup, steps: Sequence[GroupStep]) -> list[Edge]:
    listed_names = [job for job, _ in group.entries]

    @cache
    def steps_called(name: str) -> list[GroupStep]:
        by_id = [step for step in steps if step.entry.id == name]
        return by_id or [step for step in steps if name in (step.job, listed_names[step.number])]

    def sources(step: GroupStep, name: str) -> list[GroupStep]:
        # An entry that depends on its own job waits for the job's other entries. If there are none, it is a cycle.
        return [other for other in steps_called(name) if other.number != step.number] or steps_called(name)

    return [
        Edge(source.label, step.label, dependency.when)
        for step in steps
        for dependency in step.entry.depends_on
        for source in sources(step, dependency.job)
    ]


def _steps_of(scope: Scope, listed: GroupStep) -> Iterator[GroupStep]:
    named_by_row = ROW_VALUE.fullmatch(listed.job)
    job = listed.job if named_by_row else scope.parameters.substitute(listed.job)
    if listed.entry.for_each is None:
        yield replace(listed, job=job)
        return
    columns = {name: match[1] for name, value in listed.from_file.items() if (match := ROW_VALUE.fullmatch(value))}
    from_file = {name: value for name, value in listed.from_file.items() if name not in columns}
    wanted = [*columns.values(), *([named_by_row[1]] if named_by_row else [])]
    for row in _rows(scope, listed.entry.for_each, wanted):
        if not named_by_row or named_by_row[1] in row:
            from_row = {name: row[column] for name, column in columns.items() if column in row}
            yield replace(
                listed, job=row[named_by_row[1]] if named_by_row else job, from_file=from_file, from_row=from_row
            )


def _rows(scope: Scope, query: RowQuery, wanted: Sequence[str]) -> list[dict[str, str]]:
    """The wanted columns of each row as text, without the NULLs."""

    def fetch(engine: Engine) -> list[dict[str, str]]:
        rows = scope.datastore(query.endpoint).require(RunsQueries).query(engine, query.sql.strip().rstrip(";"))
        table = engine.to_arrow(engine.view(f"SELECT * FROM {rows} LIMIT {MOST_ROWS + 1}"))
        if len(table) > MOST_ROWS:
            raise UsageError(f"The query gives more than {MOST_ROWS:,} rows.", cure="Narrow it.")
        places = {name.lower(): place for place, name in enumerate(rows.names)}
        for name in (name for name in wanted if name.lower() not in places):
            raise UsageError(f"The query has no column '{name}'.", cure=nearest(name, rows.names))
        found = table.select([places[name.lower()] for name in wanted]).rename_columns(wanted).to_pylist()
        return [{name: _as_text(value) for name, value in row.items() if value is not None} for row in found]

    return EngineSelector(scope).run(fetch)


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.strftime(DATE_FORMAT + ".%f" * bool(value.microsecond))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _access(execution: ExecutionContext, step: GroupStep, document: Section) -> Access:
    scope = execution.scope(job_layer(step.job), *step.layers)
    job = read_job(document, scope.reading)
    return Access(*({address_of(each, scope): each.name for each in side} for side in (job.needs(), job.writes())))


def address_of(dataset: Dataset, scope: Scope) -> str:
    return address_in(scope, dataset.endpoint, dataset.name, dataset.kind)
