"""DESCRIBE HISTORY, DESCRIBE DETAIL and SHOW TBLPROPERTIES, which read a table's log."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from guzzle_magic.engines.embedded.commit_times import commit_times
from guzzle_magic.engines.embedded.snapshot import Snapshot
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.arrow import arrow_schema
from guzzle_magic.sql.parsing import parse_type

_HISTORY = """
    version: bigint, timestamp: timestamp, userId: string, userName: string, operation: string,
    operationParameters: map<string, string>,
    job: struct<jobId: string, jobName: string, jobRunId: string,
        runId: string, jobOwnerId: string, triggerType: string>,
    notebook: struct<notebookId: string>, clusterId: string, readVersion: bigint, isolationLevel: string,
    isBlindAppend: boolean, operationMetrics: map<string, string>, userMetadata: string, engineInfo: string"""
_DETAIL = """
    format: string, id: string, name: string, description: string, location: string, createdAt: timestamp,
    lastModified: timestamp, partitionColumns: array<string>, clusteringColumns: array<string>, numFiles: bigint,
    sizeInBytes: bigint, properties: map<string, string>, minReaderVersion: int, minWriterVersion: int,
    tableFeatures: array<string>"""
_LISTING_FEATURES = 7
"""From this writer version on, a table lists its features."""


def _history(snapshot: Snapshot, limit: str | None = None) -> pa.Table:
    times = commit_times(snapshot)

    def row(commit: Mapping[str, Any]) -> dict[str, Any]:
        maps = {name: _as_texts(commit.get(name)) for name in ("operationParameters", "operationMetrics")}
        time = times.get(commit["version"]) or commit.get("inCommitTimestamp", commit["timestamp"])
        return {**commit, **maps, "timestamp": time * 1000}

    return _table(_HISTORY, list(map(row, snapshot.handle.history(None if limit is None else int(limit)))))


def _as_texts(values: Mapping[str, Any] | None) -> list[tuple[str, str]] | None:
    return None if values is None else [(k, v if isinstance(v, str) else json.dumps(v)) for k, v in values.items()]


def _detail(snapshot: Snapshot) -> pa.Table:
    about, protocol, times = snapshot.handle.metadata(), snapshot.handle.protocol(), commit_times(snapshot)
    features = protocol.writer_features or ["appendOnly", "invariants"]
    if not times or protocol.min_writer_version not in (2, _LISTING_FEATURES) or "clustering" in features:
        raise UnsupportedSql(f"DESCRIBE DETAIL of {snapshot.location}")
    row = {
        "format": "delta",
        "id": str(about.id),
        "name": about.name,
        "description": about.description,
        "location": f"file:{snapshot.location.path}",
        "createdAt": about.created_time and about.created_time * 1000,
        "lastModified": max(times.values()) * 1000,
        "partitionColumns": about.partition_columns,
        "clusteringColumns": [],
        "numFiles": len(snapshot.files),
        "sizeInBytes": sum(file.size for file in snapshot.files),
        "properties": list(about.configuration.items()),
        "minReaderVersion": protocol.min_reader_version,
        "minWriterVersion": protocol.min_writer_version,
        "tableFeatures": sorted(features),
    }
    return _table(_DETAIL, [row])


def _properties(snapshot: Snapshot) -> pa.Table:
    protocol = snapshot.handle.protocol()
    properties = {
        **snapshot.handle.metadata().configuration,
        **{f"delta.feature.{feature}": "supported" for feature in protocol.writer_features or ()},
        "delta.minReaderVersion": str(protocol.min_reader_version),
        "delta.minWriterVersion": str(protocol.min_writer_version),
    }
    return _table("key: string, value: string", [{"key": k, "value": v} for k, v in sorted(properties.items())])


def _table(columns: str, rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, arrow_schema(parse_type(f"struct<{columns}>").children))


DESCRIPTIONS: dict[str, Callable[..., pa.Table]] = {"history": _history, "detail": _detail, "properties": _properties}
