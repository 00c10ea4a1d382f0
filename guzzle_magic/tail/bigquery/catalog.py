"""BigQuery's datasets and tables, as far as a load looks at them or makes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.google import Google
from guzzle_magic.tail.tables import TableId

_DEFINITION = {"schema", "timePartitioning", "rangePartitioning", "clustering", "requirePartitionFilter"}
_DEFINITION |= {"encryptionConfiguration"}
_HISTORY_LABEL = "guzzle_tail_"


class BigQueryCatalog:
    def __init__(self, google: Google) -> None:
        self._client, self._project = google.bigquery, google.project
        self._locations: dict[str, str] = {}

    def full(self, table: TableId) -> TableId:
        return replace(table, project=table.project or self._project)

    def quoted(self, table: TableId) -> str:
        return f"`{self.full(table.whole)}`"

    def reference(self, table: TableId) -> Any:
        name = f"{table.name}${table.partition}" if table.partition else table.name
        return bigquery.DatasetReference(self.full(table).project, table.dataset).table(name)

    def location(self, table: TableId) -> str:
        dataset = f"{self.full(table).project}.{table.dataset}"
        if dataset not in self._locations:
            self._locations[dataset] = self._client.get_dataset(dataset).location
        return self._locations[dataset]

    def find(self, table: TableId) -> Any | None:
        try:
            return self._client.get_table(self.reference(table.whole))
        except NotFound:
            return None

    def template(self, table: TableId) -> Any:
        if (found := self.find(table)) is None:
            raise GuzzleError("The template does not exist.", where=str(table), cure="Create it, or remove the key.")
        return found

    def find_or_copy(self, table: TableId, template: TableId | None) -> Any | None:
        """A missing table is made like the template, if there is one."""
        if (found := self.find(table)) or template is None:
            return found
        model = self.template(template).to_api_repr()
        return self.create(table, {key: model[key] for key in _DEFINITION if key in model})

    def create(self, table: TableId, definition: dict[str, Any]) -> Any:
        resource = {**definition, "tableReference": self.reference(table.whole).to_api_repr()}
        return self._client.create_table(bigquery.Table.from_api_repr(resource), exists_ok=True)

    def ensure_dataset(self, table: TableId, location: str) -> None:
        try:
            self.location(table)
        except NotFound:
            dataset = bigquery.Dataset(bigquery.DatasetReference(self.full(table).project, table.dataset))
            dataset.location = location
            self._client.create_dataset(dataset, exists_ok=True)

    def add_fields(self, table: Any, fields: Sequence[Any]) -> Any:
        given = [field.to_api_repr() for field in table.schema]
        if (wider := _with_fields(given, [field.to_api_repr() for field in fields])) == given:
            return table
        table.schema = wider
        return self._client.update_table(table, ["schema"])

    def claim(self, table: Any, history_id: str) -> Any:
        """Labels a table with the history that knows its files, so that no other loads them again unasked."""
        if (label := _HISTORY_LABEL + history_id) in table.labels:
            return table
        if any(other.startswith(_HISTORY_LABEL) for other in table.labels):
            name = f"{table.project}:{table.dataset_id}.{table.table_id}"
            raise GuzzleError(
                "The table was loaded under another history, so these files may be in it already.",
                cure="Name that history with -H. If it is lost or is another loader's, take any loaded files out of"
                f" the source, and admit this one: bq update --set_label {label}:admitted {name}",
            )
        table.labels = table.labels | {label: "admitted"}
        return self._client.update_table(table, ["labels"])

    def expire(self, table: TableId, seconds: int) -> None:
        if found := self.find(table):
            found.expires = datetime.now(UTC) + timedelta(seconds=seconds)
            self._client.update_table(found, ["expires"])

    def drop(self, table: TableId) -> None:
        self._client.delete_table(self.reference(table), not_found_ok=True)


def _with_fields(fields: list[dict[str, Any]], more: list[dict[str, Any]]) -> list[dict[str, Any]]:
    merged = {field["name"].lower(): field for field in fields}
    for field in more:
        if (known := merged.get(key := field["name"].lower())) is None:
            merged[key] = field | ({"mode": "NULLABLE"} if field.get("mode") == "REQUIRED" else {})
        elif known.get("fields"):
            merged[key] = known | {"fields": _with_fields(known["fields"], field.get("fields", []))}
    return list(merged.values())
