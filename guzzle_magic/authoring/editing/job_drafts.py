"""Fills the draft of an ingestion job in from a sampled file or table."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.plugins.formats import column_key


@dataclass(frozen=True)
class Origin:
    endpoint: str
    name: str
    is_file: bool

    @property
    def pattern(self) -> str:
        """The name as a pattern that matches only itself."""
        return _literal(glob.escape(self.name) if self.is_file else self.name)

    @property
    def subject(self) -> str:
        """What it holds: `orders`, for `in/Orders 2024.csv`."""
        stem = self.name.rpartition("/")[2].split(".")[0] if self.is_file else self.name
        return re.sub(r"\W+", "_", stem).lower().rstrip("0123456789_") or "data"


def reading_from(job: dict[str, Any], origin: Origin, sample: Mapping[str, Any], lake: str | None) -> dict[str, Any]:
    """What the job already says is kept, apart from where it reads."""
    source, schema = section_of(job, "source"), section_of(job, "schema")
    kept = {k: v for k, v in section_of(source, "properties").items() if k not in ("table", "source_file_pattern")}
    files = {"source_file_pattern": origin.pattern, "format": sample["format"]}
    properties = kept | (files if origin.is_file else {"table": origin.pattern})
    job = job | {
        "source": source | {"endpoint": origin.endpoint, "properties": properties},
        "schema": schema | {"columns": _with_proposed(schema.get("columns", []), sample["columns"])},
    }
    if not section_of(job, "target"):
        table = origin.subject if origin.is_file else f"{origin.subject}_copy"
        job["target"] = ({"endpoint": lake} if lake else {}) | {"properties": {"table": table}}
        job.setdefault("reject", {})
    return job


def section_of(values: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := values.get(key), dict) else {}


def _literal(text: str) -> str:
    return text.replace("${", "\\${")


def _with_proposed(columns: Any, proposed: Sequence[Mapping[str, str]]) -> Any:
    names = (c.get("name", "") if isinstance(c, dict) else c for c in columns)
    known = {column_key(str(name)) for name in names}
    new = {_literal(c["name"]): c["data_type"] for c in proposed if column_key(c["name"]) not in known}
    if isinstance(columns, dict):
        return columns | new
    return [*columns, *({"name": name, "data_type": type_} for name, type_ in new.items())]
