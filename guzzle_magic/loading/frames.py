"""Turns pandas, Polars, Arrow and Spark rows into an engine's relation, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from guzzle_magic.errors import DataError, UnsupportedSql, UsageError
from guzzle_magic.plugins.engines import Engine, Relation
from guzzle_magic.sql.arrow import arrow_schema, spark_schema


class Rows:
    """A table's or a query's rows, which are read when one of these methods is called."""

    def __init__(self, engine: Engine, relation: Relation | None) -> None:
        self.engine, self.relation = engine, relation

    def to_arrow(self) -> pa.Table:
        return self.engine.to_arrow(self.relation) if self.relation else pa.table({})

    def to_pandas(self) -> Any:
        import pandas

        # With a NULL among them, pandas' plain integers would turn into floats and lose their last digits.
        nullable = {pa.int8(): "Int8", pa.int16(): "Int16", pa.int32(): "Int32", pa.int64(): "Int64"}
        return self.to_arrow().to_pandas(types_mapper={k: pandas.array([], v).dtype for k, v in nullable.items()}.get)

    def to_polars(self) -> Any:
        return as_polars(self.to_arrow())

    def to_spark(self) -> Any:
        spark = spark_of(self.engine)
        return spark.table(self.relation.name) if self.relation else spark.range(0).select()


def as_polars(table: pa.Table) -> Any:
    try:
        import polars
    except ImportError as error:
        raise UsageError("Polars is not installed.", cure="Run: pip install polars") from error
    return polars.from_arrow(table)


def spark_of(engine: Engine) -> Any:
    """On the embedded engine this raises the error that moves a run to Spark."""
    if (spark := getattr(engine, "spark", None)) is None:
        raise UnsupportedSql("Spark DataFrames")
    return spark


def is_frame(value: Any) -> bool:
    return isinstance(value, Rows) or hasattr(type(value), "columns" if _library(value) else "__arrow_c_stream__")


def frame_named(name: str, variables: Mapping[str, object]) -> Any:
    """A notebook's DataFrame. A stream is read now, since a run that starts over would find it used up."""
    if name not in variables:
        cure = (
            "In a notebook, run the cell that sets it." if variables else "Only Python and notebooks have DataFrames."
        )
        raise UsageError(f"There is no Python variable '{name}'.", cure=cure)
    if not is_frame(frame := variables[name]):
        raise UsageError(
            f"'{name}' has the type {type(frame).__name__}. It must hold pandas, Polars, Arrow or Spark rows.",
            cure=f"To pass a value to SQL, add {name}={{{{{name}}}}} to the line, and write ${{{name}}} in the SQL.",
        )
    return frame if _library(frame) == "pyspark" else _storable(frame)


def relation_of(engine: Engine, frame: Any) -> Relation:
    if isinstance(frame, Rows) and frame.relation:
        return frame.relation
    if _library(frame) == "pyspark" and frame.sparkSession is getattr(engine, "spark", None):
        rows: Relation = engine.relation(lambda: frame)  # type: ignore[attr-defined]
        _check_names(rows.names)
        return rows
    return engine.from_arrow(_storable(frame))


def _storable(frame: Any) -> pa.Table:
    try:
        table = _as_arrow(frame)
        _check_names(table.column_names)
        table = _in_microseconds(table)
        return table.cast(arrow_schema(spark_schema(table.schema)))
    except (pa.ArrowException, OverflowError, ValueError) as error:
        what = "; ".join(map(str, error.args))
        raise DataError(f"The rows cannot be stored: {what}.", cure="Give each column values of one type.") from error


def _library(value: Any) -> str:
    libraries = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in libraries if name in ("pandas", "polars", "pyspark")), "")


def _as_arrow(frame: Any) -> pa.Table:
    match _library(frame):
        case "pandas":
            return _from_pandas(frame)
        case "polars":
            return frame.lazy().collect().to_arrow()
        case "pyspark":
            return frame.toArrow()
    return frame.to_arrow() if isinstance(frame, Rows) else pa.table(frame)


def _from_pandas(frame: Any) -> pa.Table:
    if frame.columns.nlevels > 1:
        raise DataError("The columns have several levels of names.", cure="Give each column one name.")
    # An index holds data, such as the keys of a groupby, unless it only numbers the rows or repeats a column.
    levels = [
        level
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns and (name is not None or frame.index.get_level_values(level).dtype.kind != "i")
    ]
    frame = frame.reset_index(levels) if levels and (len(frame) or any(frame.index.names)) else frame
    for name, dtype in frame.dtypes.items():
        values = dtype.categories.dtype if str(dtype) == "category" else dtype
        if str(values).startswith(("period", "interval")):
            raise DataError(f"Delta tables cannot hold periods or intervals, as '{name}' has.", cure="Use astype(str).")
    return pa.Table.from_pandas(frame, preserve_index=False)


def _in_microseconds(table: pa.Table) -> pa.Table:
    """Delta keeps no nanoseconds. Nor does it have durations, which would be stored as bare numbers in text."""
    for number, field in enumerate(table.schema):
        if pa.types.is_duration(field.type):
            raise DataError(f"Delta tables cannot hold durations, as '{field.name}' has.", cure="Make it a number.")
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns":
            table = table.set_column(number, field.name, table[number].cast(pa.timestamp("us", field.type.tz), False))
    return table


def _check_names(names: list[str]) -> None:
    lowered = [name.lower() for name in names]
    if not names:
        raise DataError("The rows have no columns.", cure="Give even an empty result its columns.")
    if repeated := next((name for name in lowered if lowered.count(name) > 1), None):
        raise DataError(f"The rows have more than one column named {repeated}.", cure="Rename one.")
