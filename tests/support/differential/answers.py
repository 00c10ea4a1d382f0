"""Each engine's answers, in one form that compares exactly."""

import logging
import re
from dataclasses import dataclass

import pyarrow as pa

from guzzle_magic.engines.embedded.connection import Connection, named
from guzzle_magic.engines.embedded.translator.scopes import Query
from guzzle_magic.engines.embedded.translator.translate import refuse_unsupported, translate_query
from guzzle_magic.sql.arrow import spark_schema
from guzzle_magic.sql.parsing import TableName, tables_in

RAISES = "<raises>"
EXPRESSIONS_PER_QUERY = 60
_SETTINGS = {
    "ansi.enabled": "true",
    # Or a part that is used twice would be worked out outside its try_eval.
    "subexpressionElimination.enabled": "false",
    "alwaysInlineCommonExpr": "true",
    # For a few rows, compiling and scheduling are all the cost.
    "codegen.wholeStage": "false",
    "codegen.factoryMode": "NO_CODEGEN",
    "adaptive.enabled": "false",
    "shuffle.partitions": "1",
    "leafNodeDefaultParallelism": "1",
}


@dataclass(frozen=True)
class Answer:
    names: list
    types: list
    rows: list


class Spark:
    """An answer of None means that Spark rejected the question."""

    def __init__(self, session, timezone, tables):
        from pyspark.sql.pandas.types import from_arrow_schema

        logging.getLogger("SQLQueryContextLogger").disabled = True  # Errors are answers here.
        self.session = session.newSession()
        for name, value in {**_SETTINGS, "session.timeZone": timezone}.items():
            self.session.conf.set(f"spark.sql.{name}", value)
        self._register_try_eval()
        for name, rows in tables.items():
            schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
            self.session.createDataFrame(rows, schema).createOrReplaceTempView(name)
        # createDataFrame made ours the active session, which later tests would get with its zone and views.
        type(session)._activeSession = session
        session._jvm.SparkSession.setActiveSession(session._jsparkSession)

    def query(self, sql):
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            frame = self.session.sql(sql)
            types = [_plain(field.dataType.simpleString()) for field in frame.schema]
            rows = frame.toDF(*(f"c{n}" for n in range(len(types))))
            if any(re.search("void|interval|variant", type_) for type_ in types):
                rows = rows.selectExpr(*_as_text(types))
            return Answer(frame.columns, types, python_rows(rows.toArrow()))
        except (PySparkException, Py4JJavaError):
            return None

    def runs(self, sql):
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            self.session.sql(sql)._jdf.collectAsList()  # In Java, which has a class for every type.
        except (PySparkException, Py4JJavaError):
            return False
        return True

    def expressions(self, table, expressions):
        """For each expression its type and its value in each row, which may be RAISES."""
        answers = {}
        for start in range(0, len(expressions), EXPRESSIONS_PER_QUERY):
            if batch := self._accepted(table, expressions[start : start + EXPRESSIONS_PER_QUERY]):
                answer = self.query(_trying(table, batch))
                assert answer, f"An error escaped try_eval in one of {batch}"
                for expression, type_, cells in zip(batch, answer.types, zip(*answer.rows, strict=True), strict=True):
                    values = [cell[0] if cell else RAISES for cell in cells]
                    answers[expression] = Answer([], [type_.removeprefix("array<").removesuffix(">")], values)
        return [answers.get(expression) for expression in expressions]

    def _accepted(self, table, expressions):
        from pyspark.errors import PySparkException

        try:
            self.session.sql(_trying(table, expressions))
        except PySparkException:
            middle = len(expressions) // 2
            halves = (expressions[:middle], expressions[middle:]) if middle else ()
            return [expression for half in halves for expression in self._accepted(table, half)]
        return expressions

    def _register_try_eval(self):
        # Spark's own expression behind try_add and the like. With it one query shows which rows raise.
        jvm = self.session._jvm
        catalyst = jvm.org.apache.spark.sql.catalyst
        class_ = jvm.java.lang.Class.forName("org.apache.spark.sql.catalyst.expressions.TryEval")
        tag = jvm.scala.reflect.ClassTag.apply(class_)
        builder = catalyst.analysis.FunctionRegistryBase.build("try_eval", jvm.scala.Option.empty(), tag)._2()
        registry = self.session._jsparkSession.sessionState().functionRegistry()
        registry.createOrReplaceTempFunction("try_eval", builder, "scala_udf")


class Embedded:
    def __init__(self, timezone, tables):
        self.connection = Connection(timezone)
        self.tables = {name: self._stored(rows) for name, rows in tables.items()}

    def query(self, sql):
        refuse_unsupported(sql)
        zone = self.connection.timezone
        query = shown = translate_query(sql, {name: self.tables[str(name).lower()] for name in tables_in(sql)}, zone)
        types = [_plain(str(column.type)) for column in query.schema]
        if any(re.search("interval|variant", type_) for type_ in types):
            names = ", ".join(f"c{n}" for n in range(len(types)))
            as_text = f"SELECT {', '.join(_as_text(types))} FROM result AS r({names})"
            shown = translate_query(as_text, {TableName(("result",)): query}, zone)
        return Answer([c.name for c in query.schema], types, python_rows(self.connection.arrow(named(shown))))

    def _stored(self, rows):
        stream = self.connection.stream(rows.schema, lambda: iter(rows.to_batches()))
        return self.connection.store(Query(f"SELECT * FROM {stream}", spark_schema(rows.schema)))


def _as_text(types):
    """PySpark cannot put these types into Arrow."""
    for n, type_ in enumerate(types):
        plain = re.sub(r"void|variant|interval[ a-z]*", "string", type_)
        as_json = {"variant": f"to_json(c{n})", "array<variant>": f"transform(c{n}, item -> to_json(item))"}
        yield as_json.get(type_, f"CAST(c{n} AS {plain})")


def _trying(table, expressions):
    return f"SELECT {', '.join(f'try_eval(array({expression}))' for expression in expressions)} FROM {table}"


def python_rows(table):
    columns = (column.cast(_comparable(column.type)).to_pylist() for column in table.columns)
    return list(zip(*columns, strict=True))


def _comparable(type_):
    """Python's dates end at the years 1 and 9999, and Spark's strings may hold any bytes."""
    if pa.types.is_string(type_):
        return pa.binary()
    if pa.types.is_temporal(type_) and type_.bit_width <= 64:
        return pa.int32() if type_.bit_width == 32 else pa.int64()
    if pa.types.is_map(type_):
        return pa.map_(_comparable(type_.key_type), _comparable(type_.item_type))
    if pa.types.is_list(type_):
        return pa.list_(type_.value_field.with_type(_comparable(type_.value_type)))
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(_comparable(field.type)) for field in type_])
    return type_


def _plain(type_):
    return re.sub(r"`|(?<=[,:]) ", "", type_)
