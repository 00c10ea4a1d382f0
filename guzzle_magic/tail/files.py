"""One version of one file."""

from __future__ import annotations

from typing import NamedTuple

from guzzle_magic.repository.records import Delivery
from guzzle_magic.storage.local_files import PACKINGS
from guzzle_magic.tail.rules import SourceFormat

CSV: SourceFormat = "CSV"
JSON: SourceFormat = "NEWLINE_DELIMITED_JSON"
SMALL_FILE_BYTES = 2**18
STAGING_FOLDER = "guzzle-tail-staging"
_FORMATS: dict[str, SourceFormat] = {"csv": CSV, "tsv": CSV, "json": JSON, "jsonl": JSON, "ndjson": JSON}
_FORMATS |= {"avro": "AVRO", "parquet": "PARQUET", "orc": "ORC"}


Entry = tuple[str, int, int]
"""A file's name, size and modification time."""


class FileVersion(NamedTuple):
    url: str
    """An absolute path, or a gs:// URL."""
    path: str
    """What rules see."""
    size: int
    modified_ns: int
    checksum: str = ""
    """The digest of a local file, or what Cloud Storage says of an object."""
    generation: int | None = None
    loaded_bytes: int = 0
    """How much of a file that has grown is in the table already."""
    is_successor: bool = False
    """Whether it follows an earlier version that the history knows, and is to be loaded as well."""
    length: int | None = None
    head: str = ""
    original: str | None = None
    picked_by: str | None = None
    is_archived: bool = False

    def delivery(self, path: str, *, with_content: bool = True) -> Delivery:
        """The file tracker's record of it. `Delivery` describes the fields that have no docstring here."""
        digest = self.checksum if with_content else None
        return Delivery(
            *(path, self.size, self.modified_ns),
            digest=digest or None,
            length=self.length,
            head=self.head or None,
            stamp=f"{self.size} {self.modified_ns}",
            start=self.loaded_bytes,
            original=self.original,
            picked_by=self.picked_by,
            is_archived=self.is_archived,
        )

    def as_decided(self, delivery: Delivery, *, is_successor: bool) -> FileVersion:
        return self._replace(
            checksum=delivery.digest or "",
            length=delivery.length,
            head=delivery.head or "",
            loaded_bytes=delivery.start,
            original=delivery.original,
            is_successor=is_successor,
        )

    @property
    def ending(self) -> tuple[str, str]:
        """In lower case, such as ("csv", ".gz")."""
        stem, _, ending = self.path.rpartition(".")
        packing = f".{ending}" if ending in PACKINGS else ""
        ending = stem.rpartition(".")[2] if packing else ending
        return "" if "/" in ending else ending.lower(), packing

    @property
    def format(self) -> SourceFormat | None:
        return _FORMATS.get(self.ending[0])
