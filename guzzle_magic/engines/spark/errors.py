"""Spark's exceptions as ours: one sentence, without the JVM's stack."""

from __future__ import annotations

import re
import warnings
from functools import cache

from guzzle_magic.errors import GuzzleError, SqlError, WriteConflict

_MISSING_TABLE = re.compile(
    r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|PATH_NOT_FOUND|DELTA_(PATH_DOES_NOT_EXIST|MISSING_DELTA_TABLE|TABLE_NOT_FOUND)"
)
_CONFLICT = re.compile(r"DELTA_CONCURRENT|DELTA_(PROTOCOL|METADATA)_CHANGED|DELTA_PATH_EXISTS")
_NEEDS_REWRITING = re.compile(
    r"DELTA_UNSUPPORTED_(DROP_COLUMN|RENAME_COLUMN|ALTER_TABLE_CHANGE_COL_OP)|NOT_SUPPORTED_CHANGE_COLUMN"
    r"|CANNOT_UPDATE_FIELD\.(STRUCT|ARRAY|MAP)_TYPE"
)


@cache
def silence_duplicate_reports() -> None:
    """PySpark logs each error, stack and all, before it raises it. On our threads the error is enough."""
    from pyspark.logger import PySparkLogger

    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).addFilter(lambda record: not str(record.threadName).startswith("guzzle"))
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


def is_from_spark(error: Exception) -> bool:
    return any(
        kind.__module__.partition(".")[0] in ("pyspark", "py4j", "delta", "grpc") for kind in type(error).__mro__
    )


def is_missing_table(error: GuzzleError) -> bool:
    return bool(_MISSING_TABLE.search(error.what))


def needs_rewriting(error: GuzzleError) -> bool:
    """Whether Delta refused an ALTER TABLE that it can do in place only with a table feature, or not at all."""
    return bool(_NEEDS_REWRITING.search(error.what))


def in_users_terms(error: Exception) -> GuzzleError:
    text = str(error)
    if _CONFLICT.search(text):
        return WriteConflict()
    if raised := re.search(r"\[USER_RAISED_EXCEPTION\] (.*?) SQLSTATE", text, re.DOTALL):
        return SqlError(raised[1])
    if scheme := re.search(r'No FileSystem for scheme "(\w+)"', text):
        cure = "Add its jars and credentials to the compute's `config`. Spark does not read storage_options."
        return GuzzleError(f"Spark has no connector for {scheme[1]}://.", cure=cure)
    if ours := re.search(r"^guzzle_magic\.errors\.\w+: (.+)", text, re.MULTILINE):  # From a Python worker.
        return GuzzleError(ours[1])
    # The innermost coded message is the cause; the outer ones only say that a task failed.
    if coded := re.findall(r"\[[A-Z][A-Z_.0-9]{5,}\] [^\n]*", text):
        return SqlError(re.sub(r"\s*SQLSTATE: \w+.*", "", coded[-1]))
    lines = [
        line.strip(": ") for line in text.splitlines() if line.strip() and not line.startswith(("\t", "An error occ"))
    ]
    return GuzzleError(f"Spark failed: {lines[0] if lines else type(error).__name__}")
