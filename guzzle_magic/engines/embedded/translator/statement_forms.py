"""The forms of statement that the embedded engine runs, as far as the text alone can tell."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.scopes import allow_only
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.column_changes import parse_column_change
from guzzle_magic.sql.lexing import NAME, TABLE, regions, without_comments
from guzzle_magic.sql.parsing import Node, TableName, first_word, parse, text_of

PARTS: dict[type[Node], tuple[str, ...]] = {
    exp.Insert: ("this", "expression", "overwrite", "by_name", "where"),
    exp.Update: ("this", "expressions", "where"),
    exp.Delete: ("this", "where"),
    exp.Merge: ("this", "using", "on", "whens"),
    exp.TruncateTable: ("expressions",),
    exp.Create: ("this", "kind", "replace", "exists", "expression", "properties"),
    exp.Drop: ("tables", "kind", "exists", "purge"),
}

_COMMENT = r"""(?P<comment>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PARTITION = rf"{NAME}\s*=\s*(?:'[^'\\]*'|-?\d+)"
# sqlglot knows none of Delta's own statements.
_MAINTENANCE = {
    "optimize": rf"OPTIMIZE\s+{TABLE}(?:\s+WHERE\s+(?P<where>{_PARTITION}(?:\s+AND\s+{_PARTITION})*))?"
    rf"(?:\s+ZORDER\s+BY\s*\(?(?P<columns>\s*{NAME}(?:\s*,\s*{NAME})*)\s*\)?)?",
    "vacuum": rf"VACUUM\s+{TABLE}(?:\s+RETAIN\s+(?P<hours>\d+)\s+HOURS)?",
    "restore": rf"RESTORE\s+(?:TABLE\s+)?{TABLE}\s+(?:TO\s+)?VERSION\s+AS\s+OF\s+(?P<version>\d+)",
    "history": rf"DESC(?:RIBE)?\s+HISTORY\s+{TABLE}(?:\s+LIMIT\s+(?P<limit>\d+))?",
    "detail": rf"DESC(?:RIBE)?\s+DETAIL\s+{TABLE}",
    "properties": rf"SHOW\s+TBLPROPERTIES\s+{TABLE}",
    "add_columns": rf"ALTER\s+TABLE\s+{TABLE}\s+ADD\s+COLUMNS?\s*(?:\((?P<listed>.*)\)|\s(?P<single>.*))",
    "set_properties": rf"ALTER\s+TABLE\s+{TABLE}\s+SET\s+TBLPROPERTIES\s*\((?P<properties>.*)\)",
    "drop_constraint": rf"ALTER\s+TABLE\s+{TABLE}\s+DROP\s+CONSTRAINT\s+(?P<if_exists>IF\s+EXISTS\s+)?(?P<name>\w+)",
    "comment_on_column": rf"ALTER\s+TABLE\s+{TABLE}\s+(?:ALTER|CHANGE)\s+(?:COLUMN\s+)?(?P<name>{NAME})"
    rf"\s+COMMENT\s*{_COMMENT}",
    "comment_on_table": rf"COMMENT\s+ON\s+TABLE\s+{TABLE}\s+IS\s*{_COMMENT}",
}
_MAINTENANCE_WORDS = ("ALTER", "COMMENT", "DESC", "DESCRIBE", "OPTIMIZE", "RESTORE", "SHOW", "VACUUM")
# The others ask things of a writer that the embedded engine would have to leave to Spark.
_PLAIN_DELTA_PROPERTIES = (
    "delta.logRetentionDuration",
    "delta.deletedFileRetentionDuration",
    "delta.enableDeletionVectors",
)
_RESERVED_PROPERTIES = ("comment", "location", "owner", "path", "provider")


@dataclass(frozen=True)
class MaintenanceStatement:
    """A statement about a table rather than its rows."""

    action: str
    table: TableName
    options: dict[str, Any]


def parse_maintenance(statement: str) -> MaintenanceStatement | None:
    if (keyword := first_word(statement)) not in _MAINTENANCE_WORDS:
        return None
    if change := parse_column_change(statement):
        return MaintenanceStatement("change_columns", change.table, {"change": change})
    code = without_comments(statement)
    for action, pattern in _MAINTENANCE.items():
        if match := re.fullmatch(pattern, code, re.IGNORECASE | re.DOTALL):
            options: dict[str, Any] = {key: text for key, text in match.groupdict().items() if text}
            table = TableName.parse(options.pop("table"))
            if action == "add_columns":
                options = {"definitions": _added_columns(*options.values())}
            elif action == "set_properties":
                options = {"properties": _listed_properties(options.get("properties", ""))}
            elif "comment" in options:
                options["comment"] = parse(options["comment"]).name
            return MaintenanceStatement(action, table, options)
    raise UnsupportedSql(f"this form of {keyword}")


def _added_columns(text: str = "") -> list[exp.ColumnDef]:
    refusal = UnsupportedSql("this form of ADD COLUMNS")
    code = "".join(part for kind, part in regions(text) if kind == "code")
    if re.search(r"\b(FIRST|AFTER|NOT\s+NULL)\b|\.", code, re.IGNORECASE):
        raise refusal
    tree = parse(f"CREATE TABLE t ({text})")
    if not isinstance(tree, exp.Create):
        raise refusal
    check_form(tree)
    return list(tree.this.expressions)


def _listed_properties(text: str) -> dict[str, str]:
    tree = parse(f"CREATE TABLE t TBLPROPERTIES ({text})")
    if not isinstance(tree, exp.Create):
        raise UnsupportedSql("this form of TBLPROPERTIES")
    return table_properties(tree)


def check_form(tree: Node) -> None:
    allow_only(tree, *PARTS[type(tree)])
    if isinstance(tree, exp.Create | exp.Drop) and tree.kind != "TABLE":
        is_database = isinstance(tree, exp.Create) and tree.kind in ("DATABASE", "SCHEMA")
        if not is_database or tree.args.get("properties"):
            raise UnsupportedSql(f"{tree.key.upper()} {tree.kind}")
    elif isinstance(tree, exp.Create):
        table_properties(tree)
        for definition in tree.this.expressions:
            _check_definition(definition)


def _check_definition(definition: Node) -> None:
    if not isinstance(definition, exp.ColumnDef) or not definition.args.get("kind"):
        raise UnsupportedSql(f"`{text_of(definition)}` as a column definition")
    for constraint in definition.constraints:
        kind = constraint.kind
        if not isinstance(kind, exp.NotNullColumnConstraint | exp.CommentColumnConstraint) or kind.args.get(
            "allow_null"
        ):
            raise UnsupportedSql(f"`{text_of(constraint)}` in a column definition")
    if any(type_.is_type("char") for type_ in definition.find_all(exp.DataType)):
        raise UnsupportedSql("CHAR columns, which Spark pads")


def table_properties(create: exp.Create) -> dict[str, str]:
    """The TBLPROPERTIES. Clauses that the embedded engine would ignore are refused."""
    properties = {}
    for clause in create.args["properties"].expressions if create.args.get("properties") else ():
        if type(clause) is exp.Property:
            key = clause.this.name if isinstance(clause.this, exp.Literal | exp.Var) else text_of(clause.this)
            is_special = key.lower().startswith(("delta.", "option.")) or key.lower() in _RESERVED_PROPERTIES
            if is_special and key not in _PLAIN_DELTA_PROPERTIES:
                raise UnsupportedSql(f"the table property {key}")
            value = clause.args["value"]
            properties[key] = str(value.this).lower() if isinstance(value, exp.Boolean) else value.name
        elif not (
            isinstance(clause, exp.PartitionedByProperty | exp.SchemaCommentProperty)
            or (isinstance(clause, exp.FileFormatProperty) and clause.name.lower() == "delta")
        ):
            raise UnsupportedSql(f"`{text_of(clause)}` in CREATE TABLE")
    return properties
