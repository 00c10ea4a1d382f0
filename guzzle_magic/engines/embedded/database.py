"""The process's DuckDB database. Opening one takes longer than a small job, so all runs share it."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from functools import cache

import duckdb

from guzzle_magic.engines.embedded.translator.values import STABLE_ERROR
from guzzle_magic.errors import ConfigError, GuzzleError
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.storage.scratch import scratch_folder

MEMORY_LIMIT = "GUZZLE_MEMORY_LIMIT"
BYTES_PER_THREAD = 300 * 10**6
"""What each thread needs before it can spill."""
ERROR_MARK = "guzzle error: "
"""Stands before our own message, in that of the cast by which STABLE_ERROR fails."""
database_lock = threading.Lock()
"""Held to add or remove a cursor or a function."""


def new_cursor() -> duckdb.DuckDBPyConnection:
    with database_lock:
        return _database().cursor()


@cache
def start_opening() -> None:
    """Opens the database in a thread, while the rest of the engine is imported."""

    def open_() -> None:
        with suppress(GuzzleError):  # The first run meets the same error, and reports it.
            new_cursor().close()

    scratch_folder()
    threading.Thread(target=open_, name="guzzle-opening").start()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            # It would work out a CASE's rare, slow branches for every row.
            "disabled_optimizers": "common_subexpressions",
            "python_enable_replacements": False,
            "temp_directory": str(scratch_folder() / "spill"),
        }
    )
    database.execute(f"""CREATE MACRO {STABLE_ERROR}(m) AS CAST(CAST('{ERROR_MARK}' || m AS BOOLEAN) AS "NULL")""")
    if limit := os.environ.get(MEMORY_LIMIT):
        _limit_memory(database, limit)
    return database


def _limit_memory(database: duckdb.DuckDBPyConnection, limit: str) -> None:
    query = f"SELECT coalesce(TRY(parse_formatted_bytes({string(limit)})), 0), current_setting('threads')"
    [(size, cores)] = database.sql(query).fetchall()
    if size < BYTES_PER_THREAD:
        raise ConfigError(f"{MEMORY_LIMIT} is '{limit}'.", cure="Give a size of at least 300MB, such as 4GB.")
    database.execute(f"SET memory_limit = '{size}B'; SET threads = {min(cores, size // BYTES_PER_THREAD)}")
