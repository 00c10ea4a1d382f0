"""Reads a job's file into its model, and checks its SQL without running it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from guzzle_magic.config.code_files import is_code, with_code_defaults
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.imports import with_imports
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.config.validation import MissingKey, problem_at, validate
from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported
from guzzle_magic.errors import ConfigError, SqlError, UncertainSqlError, UnsupportedSql, nearest
from guzzle_magic.jobs.base import Job, SqlText
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.parsing import split_statements


def job_document(home: Home, name: str) -> Section:
    return completed(home, name, home.document(Folder.JOB, name))


def completed(home: Home, name: str, written: Section) -> Section:
    """A job's own keys, those that it imports and those that a code file need not state, with functions inlined."""
    document = with_imports(written, lambda parent: home.document(Folder.JOB, parent), (name,))
    if is_code(written):
        document = with_code_defaults(document, lambda: home.default_endpoint)
    if home.function_files and (job_type := job_type_of(document)) in JOB_TYPES.entry_points():
        from guzzle_magic.jobs.function_calls import inline_functions

        inline_functions(home, JOB_TYPES.load(job_type), document)
    return document


def job_type_of(document: Section) -> str:
    header = document.get("job")
    name = header.get("type") if isinstance(header, dict) else header
    return name.lower() if isinstance(name, str) else ""


def read_job(document: Section, reading: ReadContext) -> Job:
    if not (name := job_type_of(document)):
        message = MissingKey(f"This key is required. {nearest('', JOB_TYPES.entry_points())}")
        raise problem_at(document, ("job", "type"), message)
    try:
        model: type[Job] = JOB_TYPES.load(name)
    except ConfigError as error:
        raise problem_at(document, ("job", "type"), str(error)) from error
    return validate(model, document, reading)


@dataclass
class SqlReview:
    mistakes: list[ConfigError] = field(default_factory=list)
    gaps: list[UnsupportedSql] = field(default_factory=list)
    """What needs Spark, whatever the tables hold."""
    unparsed: dict[str, UncertainSqlError] = field(default_factory=dict)
    """The statements among the mistakes that Spark's parser might still take."""


def review_sql(job: Job, document: Section, speaks_spark_sql: Callable[[str], bool]) -> SqlReview:
    review = SqlReview()
    for text in job.all_sql():
        if text.endpoint is None or speaks_spark_sql(text.endpoint):
            try:
                for statement in _statements(text):
                    refuse_unsupported(statement)
            except UnsupportedSql as gap:
                review.gaps.append(UnsupportedSql(gap.construct, where=problem_at(document, text.key, "").where))
            except SqlError as error:
                # A parameter outside quotes may stand for any fragment, which only a run can tell.
                if not any(kind == "code" and "${" in part for kind, part in regions(text.sql)):
                    review.mistakes.append(problem_at(document, text.key, str(error)))
                    if isinstance(error, UncertainSqlError):
                        review.unparsed[statement] = error
    return review


def _statements(text: SqlText) -> list[str]:
    sql = "".join(REFERENCE.sub(partial(_stand_in, kind), part) for kind, part in regions(text.sql))
    return split_statements(sql) if text.is_script else [sql if text.endpoint else f"SELECT {sql}\n"]


def _stand_in(region: str, found: re.Match[str]) -> str:
    """A reference in a literal may hold quotes of its own."""
    return "p" if region == "code" else found[0] if found[1] is None else "${p}"
