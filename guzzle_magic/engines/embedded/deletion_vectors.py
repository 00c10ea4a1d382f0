"""Deletion vectors: bitmaps of the rows of a Parquet file that no longer count, as the Delta protocol lays them out.

deltalake reads them only inside its own scans, and writes none.
"""

from __future__ import annotations

import base64
import string
import struct
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from guzzle_magic.errors import DataError
from guzzle_magic.storage.local_files import file_errors

if TYPE_CHECKING:
    from pyroaring import BitMap64

_FILE_VERSION = b"\x01"
_MAGIC_NUMBER = struct.pack("<I", 1681511377)
_NUMBER = struct.Struct(">I")
_UUID_LENGTH = 20
_LOGGED_NAMES = ("storageType", "pathOrInlineDv", "offset", "sizeInBytes", "cardinality")
# Z85 is base85 with another alphabet. The standard library has it only from Python 3.13.
_BASE85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"


@dataclass(frozen=True)
class DeletionVector:
    """A vector as the log describes it."""

    storage_type: str
    """`u` for a file of the table that a UUID names, `p` for a file anywhere, `i` for bytes in the log itself."""
    path_or_inline: str
    offset: int | None
    size: int
    cardinality: int

    @classmethod
    def from_log(cls, logged: Mapping[str, Any]) -> DeletionVector:
        return cls(*(logged[name] for name in _LOGGED_NAMES))

    def to_log(self) -> dict[str, object]:
        values = (self.storage_type, self.path_or_inline, self.offset, self.size, self.cardinality)
        return {name: value for name, value in zip(_LOGGED_NAMES, values, strict=True) if value is not None}

    def path(self, table: Path) -> Path | None:
        if self.storage_type == "i":
            return None
        if self.storage_type == "p":
            return Path(unquote(self.path_or_inline).removeprefix("file:"))
        folder, name = self.path_or_inline[:-_UUID_LENGTH], self.path_or_inline[-_UUID_LENGTH:]
        return table / folder / _file_name(uuid.UUID(bytes=_from_z85(name)))

    def read(self, table: Path) -> BitMap64:
        """The positions of the deleted rows."""
        from pyroaring import BitMap64

        if (path := self.path(table)) is None:
            content = _from_z85(self.path_or_inline)[: self.size]
            is_whole = True
        else:
            with file_errors("read", str(path)), path.open("rb") as file:
                file.seek(self.offset or len(_FILE_VERSION))
                stored = file.read(self.size + 2 * _NUMBER.size)
            content = stored[_NUMBER.size : -_NUMBER.size]
            is_whole = stored == _framed(content)
        if not is_whole or not content.startswith(_MAGIC_NUMBER):
            cure = "Put the file back from a copy, or RESTORE the table to an earlier version."
            raise DataError("This deletion vector is damaged.", where=str(path or table), cure=cure)
        return BitMap64.deserialize(content.removeprefix(_MAGIC_NUMBER))


def write_vectors(folder: Path, bitmaps: Sequence[BitMap64]) -> tuple[Path, list[DeletionVector]]:
    """Writes all into one new file, which belongs in the table's own folder."""
    name, vectors = uuid.uuid4(), []
    with (path := folder / _file_name(name)).open("xb") as file:
        file.write(_FILE_VERSION)
        for bitmap in bitmaps:
            bitmap.run_optimize()
            content = _MAGIC_NUMBER + bitmap.serialize()
            vectors.append(DeletionVector("u", _to_z85(name.bytes), file.tell(), len(content), len(bitmap)))
            file.write(_framed(content))
    return path, vectors


def _file_name(name: uuid.UUID) -> str:
    return f"deletion_vector_{name}.bin"


def _framed(content: bytes) -> bytes:
    return _NUMBER.pack(len(content)) + content + _NUMBER.pack(zlib.crc32(content))


def _to_z85(content: bytes) -> str:
    return base64.b85encode(content).decode().translate(str.maketrans(_BASE85, _Z85))


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(str.maketrans(_Z85, _BASE85)))
