"""Works out a job's `Definition` from its file."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Any

from guzzle_magic.config.parameters import Parameters, ParameterValue
from guzzle_magic.errors import GuzzleError
from guzzle_magic.jobs.base import Dataset, Job, SqlText
from guzzle_magic.jobs.job_files import job_document, job_type_of, read_job
from guzzle_magic.loading.sections import Operation
from guzzle_magic.orchestration.build.definitions import Definition, Effect, Resource, value_digests
from guzzle_magic.orchestration.build.query_facts import names_read, normalized
from guzzle_magic.repository.digests import digest
from guzzle_magic.runtime.scope import Scope
from guzzle_magic.sql.parsing import split_statements
from guzzle_magic.sql.scripts import tables_written
from guzzle_magic.sql.volatility import reads_clock, tables_read

UNTOLD = "Its inputs cannot be told."
READS_DATABASE = "It reads a database."


@dataclass(frozen=True)
class _WatchedParameters(Parameters):
    expressions: list[str] = field(default_factory=list)
    """Each `${...}` that was filled in."""

    def _evaluate(self, expression: str) -> ParameterValue:
        self.expressions.append(expression)
        return super()._evaluate(expression)


def inspect_job(scope: Scope, name: str, parameters: Parameters) -> Definition:
    document, watched = job_document(scope.home, name), _WatchedParameters(parameters.layers, parameters.database_of)
    job, module = read_job(document, replace(scope.reading, parameters=watched)), job_type_of(document)
    section = job.full_target
    target = Resource(section.endpoint, section.properties.table) if section and section.properties.table else None
    scripts = [text for text in job.sql_texts() if text.is_script]
    needs = [*_resources(job.needs()), *(table for text in scripts for table in _read_by(job, text, target) or ())]
    writes = [*_resources(job.writes()), *(table for text in scripts for table in _written_by(text))]
    values = value_digests(parameters, watched.expressions)
    definition = Definition(module, job.job.tags, "", values, (), needs, writes, target)
    if module not in ("ingestion", "processing", "python"):
        return replace(definition, target=None, always_runs=READS_DATABASE if module == "mirror" else UNTOLD)
    if target is None:
        return replace(definition, always_runs="It writes files.")

    # Post SQL and checks do not decide which rows are loaded.
    texts = [text for text in job.sql_texts() if "post_sql" not in text.key]
    found = [_read_by(job, text, target) for text in texts]
    inputs = list(dict.fromkeys([*_resources(job.reads()), *(table for some in found for table in some or ())]))
    source: Any = job.source  # type: ignore[attr-defined]
    staged = {table.key for text in texts if text.is_script for table in _written_by(text)} - {target.key}
    if any(one.kind == "table" and not scope.datastore(one.endpoint).speaks_spark_sql for one in inputs):
        always_runs = READS_DATABASE
    elif module == "ingestion" and source.properties.uri is not None:
        always_runs = "It reads a service."
    elif None in found or staged & {one.key for one in inputs} or (module == "python" and source.reads is None):
        always_runs = UNTOLD
    else:
        always_runs = "It reads the clock." * any(reads_clock(sql) for text in texts for sql in _statements(text))
    is_query = module == "processing" and not always_runs and not source.properties.table_dependency
    effect = _effect_of(job, module)
    # A new version of a table that is read only as it once was must not make an append or a merge run again.
    past = _read_only_in_the_past(texts) if effect in ("append", "merge") and not always_runs else set()
    return replace(
        definition,
        digest=digest([_parsed(job), scope.environment.timezone]),
        inputs=[one for one in inputs if one.key not in past],
        needs=[*needs, *inputs],
        effect=effect,
        columns=names_read([sql for text in texts for sql in _statements(text)]) if is_query else None,
        always_runs=always_runs,
        descriptions=digest(job.descriptions) if job.descriptions else "",
    )


def _effect_of(job: Any, module: str) -> Effect:
    section = job.full_target
    if module == "ingestion" and (
        job.source.incremental_load or (section.only_adds and job.source.properties.source_file_pattern)
    ):
        return "track"
    if section.operation is Operation.VIEW:
        return "view"
    return "append" if section.only_adds else "merge" if section.operation.needs_keys else "replace"


def _parsed(job: Job) -> object:
    """The job's settings, without its tags and without the comments and layout of its code."""
    settings: Any = job.model_dump(by_alias=True, exclude_defaults=True, warnings=False)
    settings["job"].pop("tags", None)
    texts = list(job.all_sql())
    for text in texts:
        with suppress(LookupError, TypeError):
            *path, last = text.key[:-1] if text.is_script else text.key
            del reduce(getitem, path, settings)[last]
    if code := settings.get("source", {}).get("code"):
        settings["source"]["code"] = ast.dump(ast.parse(code))
    return [repr(settings), [[text.key, normalized(text.sql)] for text in texts]]


def _statements(text: SqlText) -> Sequence[str]:
    return split_statements(text.sql) if text.is_script else [text.sql if text.endpoint else f"SELECT {text.sql}\n"]


def _read_by(job: Job, text: SqlText, target: Resource | None) -> list[Resource] | None:
    """None if that cannot be told. An expression's subquery looks at the target's endpoint."""
    endpoint = text.endpoint or (target.endpoint if target else "")
    with suppress(GuzzleError):
        names = (str(name) for sql in _statements(text) for name in tables_read(sql))
        return [Resource(endpoint, name) for name in names if name.lower() not in job.temporary_names()]
    return None


def _read_only_in_the_past(texts: Sequence[SqlText]) -> set[str]:
    """The keys of the tables whose every mention has VERSION AS OF or TIMESTAMP AS OF."""
    mentions = [(text.endpoint or "", name) for text in texts for sql in _statements(text) for name in tables_read(sql)]
    present = {str(name).lower() for _, name in mentions if not name.is_past}
    return {Resource(endpoint, str(name)).key for endpoint, name in mentions if str(name).lower() not in present}


def _written_by(text: SqlText) -> list[Resource]:
    with suppress(GuzzleError):
        return [Resource(str(text.endpoint), name) for name in tables_written(text.sql)]
    return []


def _resources(datasets: Iterable[Dataset]) -> list[Resource]:
    return [Resource(one.endpoint, one.name, one.kind) for one in datasets]
