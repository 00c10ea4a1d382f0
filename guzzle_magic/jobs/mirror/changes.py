"""Finds a table's changes from its keys and its watermark column.

No watermark value is stored. The source's keys and watermarks are compared with the copy's, so a transaction that
commits late with an old time is still seen, and a copy that was restored catches up by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.quoting import all_of, quote, quote_all

IS_DELETED = "_guzzle_is_deleted"


@dataclass(frozen=True)
class ChangeReader:
    engine: Engine
    database: Datastore
    read_source: Callable[[str | None, Sequence[str]], Relation]
    """Takes a condition in the database's SQL, and the columns to read or none for all."""

    def read(self, stored: Relation, keys: Sequence[str], watermark: str, *, is_unique: bool) -> Relation | None:
        """The changed rows and some unchanged ones, and for each deleted key a row with IS_DELETED.

        None if the watermark cannot narrow the read.
        """
        engine, mark = self.engine, quote(watermark)
        index = self.read_source(None, list(dict.fromkeys([*keys, watermark])))
        if not is_unique and repeats_key(engine, index, keys):
            return None
        same_key = all_of(f"s.{quote(name)} <=> t.{quote(name)}" for name in keys)
        differences = engine.stage(
            engine.view(
                f"""SELECT {", ".join(f"t.{quote(name)}" for name in keys)},
                           s.{mark} AS _guzzle_mark, s._guzzle_found IS NULL AS {IS_DELETED}
                    FROM (SELECT *, true AS _guzzle_found FROM {index}) s
                    FULL JOIN (SELECT *, true AS _guzzle_found FROM {stored}) t ON {same_key}
                    WHERE s._guzzle_found IS NULL OR t._guzzle_found IS NULL OR NOT (s.{mark} <=> t.{mark})"""
            )
        )
        # Rows at the copy's highest value are read again: one may have changed twice within the column's precision.
        marks = f"SELECT _guzzle_mark FROM {differences} UNION ALL SELECT max({mark}) FROM {stored}"
        [(lowest,)] = fetch(engine, f"SELECT min(_guzzle_mark) FROM ({marks})")
        if lowest is None or isinstance(lowest, str):  # SQLite's values need not fit their declared type.
            return None
        rows = self.read_source(
            f"{self.database.at_least(watermark, lowest)} OR {self.database.quoted(watermark)} IS NULL", ()
        )
        only_keys = (f"t.{quote(c.name)}" if c.name in keys else f"CAST(NULL AS {c.type})" for c in rows.schema)
        # Outside a snapshot, a deleted key may have come back between the two reads.
        return engine.view(
            f"""SELECT *, false AS {IS_DELETED} FROM {rows} UNION ALL
                SELECT {", ".join(only_keys)}, true FROM (SELECT * FROM {differences} WHERE {IS_DELETED}) t
                LEFT ANTI JOIN {rows} s ON {same_key}"""
        )


def repeats_key(engine: Engine, rows: Relation, keys: Sequence[str]) -> bool:
    return bool(fetch(engine, f"SELECT 1 FROM {rows} GROUP BY {quote_all(keys)} HAVING count(*) > 1 LIMIT 1"))
