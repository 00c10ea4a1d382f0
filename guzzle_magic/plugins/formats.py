"""The base class of file formats, which turn a file into Arrow batches. Start at `Format`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import AnyCase, Model, Names, ignored
from guzzle_magic.errors import DataError, WrongEncoding
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.sql.types import Column, Schema, Type

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_FORMAT_OF_ENDING = {
    **dict.fromkeys(("csv", "tsv", "txt", "text"), "delimited"),
    **dict.fromkeys(("jsonl", "ndjson"), "json"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
}


@dataclass(frozen=True)
class SourceFile:
    location: str
    """The absolute path or URL."""
    name: str
    """The path below the endpoint, as messages show it."""
    size: int
    modified_ns: int
    open: Callable[[], pa.NativeFile] = field(compare=False)
    """Opens the bytes, unpacked."""
    archive: SourceFile | None = None
    """The zip that holds it."""
    open_packed: Callable[[], pa.NativeFile] | None = field(default=None, compare=False)
    """Opens the bytes as they are stored, where `open` might unpack them."""
    stamp: str | None = field(default=None, compare=False)
    """Changes with every write, even one that keeps the size and the modification time."""

    @classmethod
    def local(cls, path: Path, name: str) -> SourceFile:
        import pyarrow as pa

        found = path.stat()
        return cls(str(path.resolve()), name, found.st_size, found.st_mtime_ns, lambda: pa.OSFile(str(path)))


@dataclass(frozen=True)
class Malformed:
    """A record that could not be cut into columns."""

    position: int
    text: str
    reason: str


@dataclass(frozen=True)
class Batch:
    columns: Sequence[pa.Array]
    positions: np.ndarray
    """Each row's line in the file, or else its number, counted from 1."""
    malformed: Sequence[Malformed] = ()
    file_bytes: int = 0
    """Roughly how much of the file this batch covers, for the progress bar."""


NEEDS_OWN_READER = "GUZZLE_NEEDS_OWN_READER"
"""What a NativeRead raises, through `raise_error`, on a record that it might read differently."""


@dataclass(frozen=True)
class NativeRead:
    """How Spark can read the file by itself. All but `source` is Spark SQL."""

    source: str
    """The name of Spark's data source."""
    columns: tuple[str, ...]
    steps: tuple[tuple[str, ...], ...] = ((),)
    """Aliased expressions, each step seeing the earlier ones. Only the first may read `_metadata`."""
    is_row: str = "true"
    position: str = "NULL"
    problem: str = "NULL"
    record: str = "NULL"


@dataclass(frozen=True)
class OpenedFile:
    file: SourceFile
    schema: Schema
    read: Callable[[], Iterator[Batch]]
    """Reads from the start, as often as it is called."""
    native: NativeRead | None = None


@dataclass(frozen=True)
class Expectations:
    charset: str = "utf-8"
    columns: Mapping[str, Type | None] = field(default_factory=dict)
    """The columns that the job or its target knows, by `column_key`, with any declared type."""

    @property
    def has_wide_characters(self) -> bool:
        """Whether a line break is more than its one byte."""
        return self.charset.startswith(("utf-16", "utf-32"))

    def type_of(self, name: str) -> Type | None:
        return self.columns.get(column_key(name))


class Format(Model, ABC):
    """A format's fields are its `format_properties`. The ones here apply to every format."""

    position_unit: ClassVar[str] = "line"
    may_be_empty: ClassVar[bool] = False
    """Whether a file without rows, and so without columns, is valid."""
    infers_types: ClassVar[bool] = False
    """Whether the columns' types are found from their values, since the file declares none."""
    omits_nulls: ClassVar[bool] = False
    """Whether a record may leave out a column that is NULL, so that a whole file may happen to lack it."""
    file_ending: ClassVar[str | None] = None
    """Set by the formats that can be written."""
    writes_nested: ClassVar[bool] = True
    """Otherwise arrays, maps and structs reach `write` as JSON text."""

    null_values: Names = Field((), description="Spellings of NULL besides the empty cell.")
    trim_whitespace: Annotated[Literal["none", "leading", "trailing", "both"], AnyCase] = Field(
        "none", description="Which spaces to remove from text."
    )
    date_format: str | None = Field(None, description="Such as dd/MM/yyyy. Found per file if unset.")
    timestamp_format: str | None = Field(None, description="Such as dd/MM/yyyy HH:mm. Found per file if unset.")
    decimal_separator: Literal[".", ","] | None = Field(None, description="Found per file if unset.")
    infer_schema: bool = Field(False, description="Give a new table's unlisted columns the type that all values fit.")
    clean_column_name: bool = Field(False, description="Replace all but letters and digits in names by `_`.")
    merge_file: bool = ignored(False, "a target is one file unless it preserves folders.")
    source_name_as_column: bool = ignored(False, "src_filename and src_fullfilepath are always offered.")

    asks: ClassVar = {
        "date_format": Ask(),
        "null_values": rare("Texts that mean NULL"),
        "infer_schema": rare("Infer types"),
        "clean_column_name": rare("Clean column names"),
    }

    @abstractmethod
    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        """Finds the file's columns, reading as little as it can."""

    def open_all(self, files: Iterable[SourceFile], expected: Expectations) -> list[OpenedFile]:
        """The files of one load."""
        return [self.open(file, expected) for file in files]

    @property
    def part(self) -> str:
        """Names the sheet or element that is read, where a file may hold several sets of rows."""
        return ""

    def header_lines(self, file: SourceFile, expected: Expectations) -> int | None:
        """How many lines stand above the records. None unless lines added at the file's end are further records."""
        return None

    def write(self, rows: pa.RecordBatchReader, path: Path) -> None:
        raise NotImplementedError


def format_of(file_name: str) -> str | None:
    """The format that a name's ending stands for. The last ending may be a compression's, as in a.json.zst."""
    endings = reversed(file_name.lower().rpartition("/")[2].split(".")[1:][-2:])
    names = (_FORMAT_OF_ENDING.get(ending, ending) for ending in endings)
    return next((name for name in names if name in FORMATS.entry_points()), None)


@lru_cache(maxsize=2**14)
def column_key(name: str) -> str:
    """What is left of a header once case and spacing are set aside."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


class ColumnFinder:
    """Finds the column of a name, or else the first that is spelled like it."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._by_name: dict[str, Column] = {}
        self._by_key: dict[str, Column] = {}
        for column in columns:
            self.add(column)

    def __call__(self, name: str) -> Column | None:
        return self._by_name.get(name.lower()) or self._by_key.get(column_key(name))

    def add(self, column: Column) -> None:
        self._by_name.setdefault(column.name.lower(), column)
        self._by_key.setdefault(column_key(column.name), column)


def path_steps(path: str) -> list[str | int]:
    """The keys and indexes in a path such as `$.orders[0].id`. A key with dots goes in double quotes."""
    steps = re.findall(r'\[(\d+)\]|"([^"]*)"|([^.\[\]"]+)', re.sub(r"^\$(?=[.\[]|$)|\[\*\]$", "", path))
    return [int(index) if index else quoted or key for index, quoted, key in steps]


def undecodable(file: SourceFile, charset: str) -> DataError:
    return WrongEncoding(
        f"The file is not {charset} text.",
        where=file.name,
        cure="Set source.properties.charset to the file's encoding, such as windows-1252 or UTF-16.",
    )
