"""PySpark's schemas as ours, and Arrow's as PySpark's."""

from __future__ import annotations

import re
from typing import Any

import pyarrow as pa

from guzzle_magic.sql import types
from guzzle_magic.sql.types import Column, Schema, Type


def schema_of(frame: Any) -> Schema:
    return _type_of(frame.schema).children


def frame_of(spark: Any, rows: pa.Table) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return spark.createDataFrame(rows, from_arrow_schema(rows.schema, prefer_timestamp_ntz=True))


def _type_of(spark: Any) -> Type:
    match spark.typeName():
        case "decimal":
            return types.decimal(spark.precision, spark.scale)
        case "array":
            return types.array(_type_of(spark.elementType))
        case "map":
            return types.mapping(_type_of(spark.keyType), _type_of(spark.valueType))
        case "struct":
            return types.struct(map(_column, spark.fields))
        case "string" | "varchar" | "char":
            return types.STRING
    return Type(spark.simpleString())


def _column(field: Any) -> Column:
    bounded = re.fullmatch(r"\w+\((\d+)\)", field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", ""))
    type_ = Type("string", max_length=int(bounded[1])) if bounded else _type_of(field.dataType)
    return Column(field.name, type_, field.nullable, comment=field.metadata.get("comment"))
