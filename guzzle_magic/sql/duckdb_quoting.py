"""Writes types, names and text into DuckDB SQL, for the embedded engine and for the formats that DuckDB parses."""

from __future__ import annotations

from guzzle_magic.sql.types import Type, is_interval

_DUCKDB_TYPES = {
    "void": "INTEGER",
    "int": "INTEGER",
    "string": "VARCHAR",
    "variant": "VARCHAR",
    "binary": "BLOB",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
}


def duckdb_type(type_: Type) -> str:
    match type_.kind:
        case "array":
            return f"{duckdb_type(type_.element)}[]"
        case "map":
            return f"MAP({', '.join(duckdb_type(child.type) for child in type_.children)})"
        case "struct":
            fields = (f"{identifier(c.name)} {duckdb_type(c.type)}" for c in type_.children)
            return f"STRUCT({', '.join(fields)})"
    if is_interval(type_):
        return "BIGINT"
    return _DUCKDB_TYPES.get(type_.kind, str(type_).upper())


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def string(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted
