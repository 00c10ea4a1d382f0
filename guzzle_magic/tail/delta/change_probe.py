"""Tells whether a table has changed, without opening it."""

from __future__ import annotations

import os
from contextlib import suppress

from guzzle_magic.plugins.engines import Catalog
from guzzle_magic.tail.tables import TableId


def latest_commit_stamp(catalog: Catalog, table: TableId) -> str:
    """Changes with every commit to a table on this machine. Empty for any other table."""
    path = catalog.locate([part for part in (table.dataset, table.name) if part]).path
    if path and "://" not in path:
        with suppress(OSError, ValueError):
            newest = max(name for name in os.listdir(f"{path}/_delta_log") if name[:20].isdigit())
            return f"{newest} {os.stat(f'{path}/_delta_log/{newest}').st_mtime_ns}"
    return ""
