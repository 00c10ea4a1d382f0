"""Finds what differs between a table and its copy: the changed rows, and the deleted keys.

Nothing is remembered between runs. The source is compared with the copy, so a transaction that commits late with an old
time is still seen, and a copy that was restored catches up by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.engines import Engine, Relation, fetch
from guzzle_magic.sql.quoting import all_of, quote, quote_all

IS_DELETED = "_guzzle_is_deleted"
ROWS_PER_BUCKET = 16
_KEY_HASH, _ROW_HASH = "_guzzle_key_hash", "_guzzle_row_hash"


def changes_by_checksum(
    engine: Engine, rows: Relation, row_count: int, stored: Relation, keys: Sequence[str]
) -> Relation | None:
    """The changed rows and some unchanged ones, and for each deleted key a row with IS_DELETED.

    Rows fall into buckets by key, and only buckets whose checksums differ are kept. A join of all rows would need
    memory for the whole table. None if the copy repeats a key.
    """
    stored = engine.view(f"SELECT {quote_all(rows.names)} FROM {stored}")
    new, old = (engine.with_hashes(side, {_KEY_HASH: keys, _ROW_HASH: rows.names}) for side in (rows, stored))
    bucket = f"{_KEY_HASH} & {2 ** (row_count // ROWS_PER_BUCKET).bit_length() - 1}"
    differing = engine.stage(
        engine.view(
            f"""SELECT bucket FROM (SELECT {bucket} AS bucket, {_ROW_HASH}, 1 AS side FROM {new}
                                    UNION ALL SELECT {bucket}, {_ROW_HASH}, -1 FROM {old})
                GROUP BY bucket HAVING bit_xor({_ROW_HASH}) <> 0 OR sum(side) <> 0"""
        )
    )

    def in_differing_buckets(side: Relation, names: Sequence[str]) -> Relation:
        query = f"SELECT {quote_all(names)} FROM {side} WHERE {bucket} IN (SELECT bucket FROM {differing})"
        return engine.stage(engine.view(query))

    if repeats_key(engine, old_keys := in_differing_buckets(old, keys), keys):
        return None
    return _with_deletes(engine, in_differing_buckets(new, rows.names), old_keys.name, keys)


@dataclass(frozen=True)
class WatermarkReader:
    """Reads only the keys and the watermark column of all rows, and whole rows from the lowest that differs."""

    engine: Engine
    database: Datastore
    read_source: Callable[[str | None, Sequence[str]], Relation]
    """Takes a condition in the database's SQL, and the columns to read or none for all."""

    def read(self, stored: Relation, keys: Sequence[str], watermark: str, *, is_unique: bool) -> Relation | None:
        """Rows like those of `changes_by_checksum`. None if the watermark cannot narrow the read."""
        engine, mark = self.engine, quote(watermark)
        index = self.read_source(None, list(dict.fromkeys([*keys, watermark])))
        if not is_unique and repeats_key(engine, index, keys):
            return None
        differences = engine.stage(
            engine.view(
                f"""SELECT {", ".join(f"t.{quote(name)}" for name in keys)},
                           s.{mark} AS _guzzle_mark, s._guzzle_found IS NULL AS {IS_DELETED}
                    FROM (SELECT *, true AS _guzzle_found FROM {index}) s
                    FULL JOIN (SELECT *, true AS _guzzle_found FROM {stored}) t ON {_same_key(keys)}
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
        # Outside a snapshot, a deleted key may have come back between the two reads.
        return _with_deletes(engine, rows, f"(SELECT * FROM {differences} WHERE {IS_DELETED})", keys)


def _with_deletes(engine: Engine, rows: Relation, old_keys: str, keys: Sequence[str]) -> Relation:
    """`rows`, and a row with IS_DELETED for each of the old keys that they lack."""
    only_keys = (f"t.{quote(c.name)}" if c.name in keys else f"CAST(NULL AS {c.type})" for c in rows.schema)
    return engine.view(
        f"""SELECT *, false AS {IS_DELETED} FROM {rows} UNION ALL
            SELECT {", ".join(only_keys)}, true FROM {old_keys} t LEFT ANTI JOIN {rows} s ON {_same_key(keys)}"""
    )


def _same_key(keys: Sequence[str]) -> str:
    return all_of(f"s.{quote(name)} <=> t.{quote(name)}" for name in keys)


def repeats_key(engine: Engine, rows: Relation, keys: Sequence[str]) -> bool:
    return bool(fetch(engine, f"SELECT 1 FROM {rows} GROUP BY {quote_all(keys)} HAVING count(*) > 1 LIMIT 1"))
