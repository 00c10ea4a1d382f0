"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from guzzle_magic.engines.column_changes import column_of
from guzzle_magic.engines.embedded.delta_target import DeltaTarget
from guzzle_magic.engines.embedded.snapshot import no_rows
from guzzle_magic.engines.embedded.statements.tables import Step, Tables, partition_column_of
from guzzle_magic.errors import SqlError, UnsupportedSql
from guzzle_magic.plugins.engines import Relation, fetch
from guzzle_magic.plugins.targets import Write, commit_change
from guzzle_magic.sql.coercion import can_store
from guzzle_magic.sql.merge import Clause, Merge, Side
from guzzle_magic.sql.parsing import Node, text_of
from guzzle_magic.sql.quoting import all_of, literal, quote, quote_all
from guzzle_magic.sql.types import STRING, Column


def insert(tables: Tables, node: exp.Insert) -> Step:
    listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
    table = node.this.this if listed else node.this
    target, source = tables.existing(table, "partition"), tables.view(text_of(node.expression))
    fixed = _fixed_partitions(target, table.args.get("partition") or node.args.get("partition"))
    names = source.names if node.args.get("by_name") else [name.name for name in listed]
    columns = [column_of(target, name) for name in names] or [c for c in target.schema if c.name not in fixed]
    _check_insertable(target, source, columns, fixed)
    values = {column.name: quote(column.name) for column in columns} | fixed
    items = (f"{_stored(values.get(c.name, 'NULL'), c)} AS {quote(c.name)}" for c in target.schema)
    rows = tables.view(f"SELECT {', '.join(items)} FROM {source} AS given({quote_all(c.name for c in columns)})")
    if where := node.args.get("where"):
        return _replace_where(tables, target, rows, where)
    replacing = all_of(f"{quote(name)} <=> {value}" for name, value in fixed.items())
    return lambda: commit_change(target, Write(rows, replacing if node.args.get("overwrite") else None))


def _fixed_partitions(target: DeltaTarget, partition: exp.Partition | None) -> dict[str, str]:
    """The values that a PARTITION clause gives."""
    fixed = {}
    for item in partition.expressions if partition else ():
        column = partition_column_of(target, item.this.name)
        if isinstance(item, exp.EQ):
            fixed[column.name] = f"CAST(CAST({text_of(item.expression)} AS string) AS {column.type})"
    return fixed


def _check_insertable(target: DeltaTarget, source: Relation, columns: list[Column], fixed: dict[str, str]) -> None:
    if len({*(column.name for column in columns), *fixed}) != len(columns) + len(fixed):
        raise SqlError(f"INSERT names a column of {target.name} twice.")
    if len(source.schema) != len(columns):
        raise SqlError(f"INSERT gives {len(source.schema)} values for the {len(columns)} columns of {target.name}.")
    for given, column in zip(source.schema, columns, strict=True):
        if not can_store(given.type, column.type) and (given.type != STRING or column.type.is_nested):
            raise UnsupportedSql(f"storing {given.type} in the {column.type} column {column.name} without a CAST")


def _stored(value: str, column: Column) -> str:
    value = f"CAST({value} AS {column.type})"
    if (most := column.type.max_length) is None:
        return value
    problem = literal(f"A value is longer than the {most} characters that the column {column.name} holds.")
    return f"CASE WHEN length({value}) > {most} THEN raise_error({problem}) ELSE {value} END"


def _replace_where(tables: Tables, target: DeltaTarget, rows: Relation, where: Node) -> Step:
    if where.find(exp.Query):
        raise UnsupportedSql("a subquery in REPLACE WHERE")
    outside = f"SELECT 1 FROM {{}} WHERE NOT coalesce({text_of(where)}, false) LIMIT 1"
    tables.view(outside.replace("{}", rows.name, 1))

    def run() -> None:
        staged = tables.engine.stage(rows)
        if fetch(tables.engine, outside.replace("{}", staged.name, 1)):
            raise SqlError(f"Some new rows do not meet REPLACE WHERE {text_of(where)}.", where=target.name)
        commit_change(target, Write(staged, text_of(where)))

    return run


def update_or_delete(tables: Tables, node: exp.Update | exp.Delete) -> Step:
    target = tables.existing(node.this)
    where = text_of(node.args["where"].this) if node.args.get("where") else "true"
    if isinstance(node, exp.Update):
        clause = Clause("target_only", "update", values=_assignments(target, node.expressions, node.this))
    else:
        clause = Clause("target_only", "delete")
    nothing = tables.view("SELECT 1 AS _guzzle_nothing WHERE false").name
    changes = Merge(nothing, "false", [clause], where, nothing, node.this.alias_or_name, tables.catalog)
    return _merging(tables, target, changes)


def merge(tables: Tables, node: exp.Merge) -> Step:
    target, using = tables.existing(node.this), node.args["using"]
    source = tables.view(f"SELECT * FROM {text_of(using)}")
    aliases = using.alias_or_name or source.name, node.this.alias_or_name
    clauses = [_clause(when, target, aliases[0], node.this) for when in node.args["whens"].expressions]
    return _merging(
        tables, target, Merge(source.name, text_of(node.args["on"]), clauses, "true", *aliases, tables.catalog)
    )


def truncate(tables: Tables, node: exp.TruncateTable) -> Step:
    target = tables.existing(node.expressions[0])
    return lambda: commit_change(target, Write(tables.engine.relation(no_rows(target.schema)), "true"))


def _merging(tables: Tables, target: DeltaTarget, changes: Merge) -> Step:
    tables.view(changes.changes(tables.engine.relation(no_rows(target.schema)).name, target.schema))

    def run() -> int:
        counts = commit_change(target, changes)
        if target.uses_vectors:  # Each such statement leaves a vector and a small file.
            target.tidy()
        return counts.inserted + counts.updated + counts.deleted

    return run


def _assigned(target: DeltaTarget, name: Node, table: exp.Table) -> Column:
    if not isinstance(name, exp.Column) or name.table.lower() not in ("", table.alias_or_name.lower()):
        raise UnsupportedSql(f"assigning to {text_of(name)}, which is not a whole column")
    return column_of(target, name.name)


def _values(target: DeltaTarget, pairs: Sequence[tuple[Node, Node]], table: exp.Table) -> dict[str, str]:
    columns = [_assigned(target, name, table) for name, _ in pairs]
    if len({column.name for column in columns}) != len(columns):
        raise SqlError(f"A column of {target.name} is given two values.")
    if nested := next((column for column in columns if "struct<" in str(column.type)), None):
        raise UnsupportedSql(f"assigning to the struct column {nested.name}, whose fields Spark pairs by name")
    return {c.name: _stored(text_of(value), c) for c, (_, value) in zip(columns, pairs, strict=True)}


def _assignments(target: DeltaTarget, assignments: Sequence[Node], table: exp.Table) -> dict[str, str]:
    if not all(isinstance(each, exp.EQ) for each in assignments):
        raise UnsupportedSql("this form of SET. Put brackets around a value that is a condition")
    return _values(target, [(each.this, each.expression) for each in assignments], table)


def _clause(when: exp.When, target: DeltaTarget, source_alias: str, table: exp.Table) -> Clause:
    side: Side = "matched" if when.args["matched"] else "target_only" if when.args["source"] else "source_only"
    condition = text_of(when.args["condition"]) if when.args.get("condition") else "true"
    then = when.args["then"]
    if not isinstance(then, exp.Update | exp.Insert):
        return Clause(side, "delete", condition)
    if isinstance(then.this or then.expressions[0], exp.Star):
        names = [column.name for column in target.schema]
        pairs = [(exp.column(n, quoted=True), exp.column(n, source_alias, quoted=True)) for n in names]
        values = _values(target, pairs, table)
    elif isinstance(then, exp.Update):
        values = _assignments(target, then.expressions, table)
    elif len(then.this.expressions) == len(then.expression.expressions):
        values = _values(target, list(zip(then.this.expressions, then.expression.expressions, strict=True)), table)
    else:
        raise SqlError("The INSERT of a MERGE needs one value for each column that it names.")
    return Clause(side, "update" if isinstance(then, exp.Update) else "insert", condition, values)
