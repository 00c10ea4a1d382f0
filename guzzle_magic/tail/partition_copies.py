"""The `copy` action with `MultiPartition`: which partitions go where."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from guzzle_magic.errors import DataError
from guzzle_magic.tail.destinations import BatchLoad
from guzzle_magic.tail.rules import ActionRequest
from guzzle_magic.tail.tables import TableId

NULL_PARTITION = "__NULL__"


def source_table(work: BatchLoad, request: ActionRequest) -> TableId:
    return _named(work, request.source, "0").whole


def partition_query(work: BatchLoad, request: ActionRequest, source: TableId) -> str:
    names = {"Source.ProjectID": source.project, "Source.DatasetID": source.dataset, "Source.TableID": source.name}
    return work.variables.with_names(**names, DollarSign="$").in_sql(request.partition_sql)


def partition_ids(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """From the rows of PartitionSQL."""
    try:
        found = [row["partition_id"] for row in rows]
    except KeyError as error:
        raise DataError("PartitionSQL gives no column partition_id.", cure="Name one so, with AS.") from error
    return sorted({NULL_PARTITION if value is None else str(value) for value in found})


def partition_copies(
    work: BatchLoad, request: ActionRequest, ids: Iterable[str]
) -> Iterator[tuple[str, TableId, TableId]]:
    """Each id with its source and its destination. A name without $PartitionID stands for that partition of it."""
    for id_ in ids:
        if not re.fullmatch(r"[\w-]+", id_, re.ASCII):
            raise DataError(f"'{id_}' is not a partition's id.", cure="Give ids such as 20240301.")
        source, table = (_named(work, name, id_) for name in (request.source, request.dest))
        yield id_, source, table


def _named(work: BatchLoad, name: str, id_: str) -> TableId:
    table = TableId.parse(work.variables.with_names(PartitionID=id_, DollarSign="$").in_text(name))
    return table if "PartitionID" in name else replace(table, partition=id_)
