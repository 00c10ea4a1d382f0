"""CREATE and DROP."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
from deltalake import DeltaTable, Schema
from sqlglot import exp

from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.statements.tables import Step, Tables
from guzzle_magic.engines.embedded.translator.statement_forms import table_properties
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.plugins.engines import Relation
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.parsing import text_of, type_of


def create(tables: Tables, node: exp.Create) -> Step:
    if node.kind != "TABLE":
        return lambda: None  # A database is a folder, which its first table makes.
    definitions = node.this.expressions if isinstance(node.this, exp.Schema) else []
    target = tables.named(node.this.this if definitions else node.this)
    partitioned = node.find(exp.PartitionedByProperty)
    partitions = partitioned.this.expressions if partitioned else []
    definitions = [*definitions, *(part for part in partitions if isinstance(part, exp.ColumnDef))]
    if bool(node.expression) == bool(definitions):
        raise UnsupportedSql("CREATE TABLE with both a column list and AS, or with neither")
    rows = tables.view(text_of(node.expression)) if node.expression else None
    names = rows.names if rows else [definition.name for definition in definitions]
    check_names(names)
    spelled = {name.lower(): name for name in names}
    if any(isinstance(part, exp.Func) or part.name.lower() not in spelled for part in partitions):
        raise UnsupportedSql("partitioning by anything but the table's columns")
    partition_by = [spelled[part.name.lower()] for part in partitions]
    if len(partition_by) == len(names):
        raise SqlError("A table needs a column that it is not partitioned by.")
    if rows and any("void" in str(column.type) for column in rows.schema):
        raise UnsupportedSql("a new column that is only NULL, without a CAST")
    schema = delta_schema(definitions)

    def run() -> None:
        if target.state and not node.args.get("replace"):
            if node.args.get("exists"):
                return
            raise SqlError(f"The table {target.name} already exists.", cure="Add IF NOT EXISTS.")
        with target.explaining():
            if rows:
                _fill(target, rows, partition_by, node)
            else:
                _create_empty(target, schema, partition_by, node)

    if target.snapshot and node.args.get("replace"):
        about = target.snapshot.handle.metadata()
        if not rows or about.configuration or about.description:
            raise UnsupportedSql("replacing a table that has properties or a comment, or by an empty one")
    return run


def _comment(node: exp.Create) -> str | None:
    return comment.name if (comment := node.find(exp.SchemaCommentProperty)) else None


def _create_empty(target: DeltaTarget, schema: Schema, partition_by: list[str], node: exp.Create) -> None:
    DeltaTable.create(
        target.path,
        schema,
        partition_by=partition_by,
        description=_comment(node),
        configuration=table_properties(node),
        storage_options=dict(target.location.storage_options),
        commit_properties=target.commit_properties(None),
        raise_if_key_not_exists=False,
    )


def _fill(target: DeltaTarget, rows: Relation, partition_by: list[str], node: exp.Create) -> None:
    target.define(rows.schema, partition_by)
    commit_change(target, Write(rows, "true"))
    if target.snapshot and (properties := table_properties(node)):
        target.snapshot.handle.alter.set_table_properties(properties, raise_if_not_exists=False)
    if target.snapshot and (comment := _comment(node)):
        target.snapshot.handle.alter.set_table_description(comment)


def check_names(names: Sequence[str]) -> None:
    if len({name.lower() for name in names}) != len(names):
        raise SqlError("The table would have two columns of one name.")
    if odd := next((name for name in names if re.search(r"[ ,;{}()\n\t=]", name)), None):
        raise SqlError(f"A Delta column cannot be named '{odd}'.", cure="Name it with letters, digits and '_'.")


def delta_schema(definitions: Sequence[exp.ColumnDef]) -> Schema:
    return Schema.from_arrow(pa.schema(map(_field, definitions)))


def _field(definition: exp.ColumnDef) -> pa.Field:
    kind, metadata = definition.args["kind"], {}
    if kind.is_type("varchar") and kind.expressions:
        metadata["__CHAR_VARCHAR_TYPE_STRING"] = f"varchar({kind.expressions[0].name})"
    if comment := definition.find(exp.CommentColumnConstraint):
        metadata["comment"] = comment.name
    is_nullable = not definition.find(exp.NotNullColumnConstraint)
    return pa.field(definition.name, arrow_type(type_of(kind)), is_nullable, metadata)


def drop(tables: Tables, node: exp.Drop) -> Step:
    table = node.args["tables"][0]
    target = tables.named(table) if node.args.get("exists") else tables.existing(table)
    return lambda: target.location.delete_folder() if target.state else None
