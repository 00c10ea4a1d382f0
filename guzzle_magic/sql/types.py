"""Spark's data types, which both engines and all job logic speak."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from guzzle_magic.sql.quoting import quote

INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
MAX_PRECISION = 38
FIELDS = ["year", "month", "day", "hour", "minute", "second"]


@dataclass(frozen=True)
class Type:
    kind: str
    precision: int = 0
    scale: int = 0
    children: tuple[Column, ...] = ()
    """An array's element, a map's key and value, or a struct's fields."""
    max_length: int | None = field(default=None, compare=False)
    """The n of varchar(n). It is checked on the way in; the values are plain strings."""

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.precision},{self.scale})"
        if self.kind == "struct":
            return f"struct<{', '.join(f'{quote(c.name)}: {c.type}' for c in self.children)}>"
        if self.children:
            return f"{self.kind}<{', '.join(str(child.type) for child in self.children)}>"
        return self.kind

    @property
    def is_integer(self) -> bool:
        return self.kind in INTEGER_DIGITS

    @property
    def is_floating(self) -> bool:
        return self.kind in ("float", "double")

    @property
    def is_decimal(self) -> bool:
        return self.kind == "decimal"

    @property
    def is_numeric(self) -> bool:
        return self.is_integer or self.is_floating or self.is_decimal

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "timestamp", "timestamp_ntz")

    @property
    def is_nested(self) -> bool:
        return self.kind in ("array", "map", "struct")

    def holds(self, *kinds: str) -> bool:
        """Whether it is of one of these kinds, or has one inside. `interval` stands for every interval."""
        return self.kind.partition(" ")[0] in kinds or any(child.type.holds(*kinds) for child in self.children)

    @property
    def element(self) -> Type:
        """The type of an array's elements, or of a map's values."""
        return self.children[-1].type


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    nullable: bool = field(default=True, compare=False)
    as_stored: str = field(default="", compare=False)
    """Where a database changes what is written here, SQL for what becomes of `@`. Keys are compared in that form."""
    comment: str | None = field(default=None, compare=False)

    @property
    def delta_metadata(self) -> dict[str, str]:
        """What a Delta table's schema says about the column beside its type."""
        bound = None if self.type.max_length is None else f"varchar({self.type.max_length})"
        metadata = {"comment": self.comment, "__CHAR_VARCHAR_TYPE_STRING": bound}
        return {key: text for key, text in metadata.items() if text is not None}


Schema = tuple[Column, ...]

VOID = Type("void")
BOOLEAN = Type("boolean")
TINYINT = Type("tinyint")
SMALLINT = Type("smallint")
INT = Type("int")
BIGINT = Type("bigint")
FLOAT = Type("float")
DOUBLE = Type("double")
STRING = Type("string")
BINARY = Type("binary")
DATE = Type("date")
TIMESTAMP = Type("timestamp")
TIMESTAMP_NTZ = Type("timestamp_ntz")
VARIANT = Type("variant")
MONTH_INTERVAL = Type("interval year to month")
TIME_INTERVAL = Type("interval day to second")


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision, scale)


def array(element: Type) -> Type:
    return Type("array", children=(Column("element", element),))


def mapping(key: Type, value: Type) -> Type:
    return Type("map", children=(Column("key", key), Column("value", value)))


def struct(fields: Iterable[Column]) -> Type:
    return Type("struct", children=tuple(fields))


def are_same(a: Schema, b: Schema) -> bool:
    """Stricter than `==`, which takes a varchar of any length for a string."""
    return a == b and all(x.type.max_length == y.type.max_length for x, y in zip(a, b, strict=True))


def find(schema: Iterable[Column], name: str) -> Column | None:
    """The column of that name. Like Spark, this ignores letter case."""
    wanted = name.lower()
    return next((column for column in schema if column.name.lower() == wanted), None)


INTERNAL_PREFIX = "_guzzle_"
"""Starts the name of each column that is ours and not the user's."""


@dataclass(frozen=True)
class Relation:
    """Rows that the engine knows by a name, which can stand in a FROM clause."""

    name: str
    schema: Schema

    def __str__(self) -> str:
        return self.name

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.schema]

    @property
    def data(self) -> Schema:
        """The columns that are the user's."""
        return tuple(column for column in self.schema if not column.name.startswith(INTERNAL_PREFIX))


def is_interval(type_: Type) -> bool:
    """An interval is held as its number of months or of microseconds."""
    return type_.kind.startswith("interval")


def interval_type(fields: Iterable[str]) -> Type:
    first, *others = sorted(set(fields), key=FIELDS.index)
    return Type(f"interval {first} to {others[-1]}" if others else f"interval {first}")


def fields_of(type_: Type) -> list[str]:
    words = type_.kind.split()
    return FIELDS[FIELDS.index(words[1]) : FIELDS.index(words[-1]) + 1]


def counts_months(type_: Type) -> bool:
    return fields_of(type_)[0] in ("year", "month")
