"""Reads PIVOT and UNPIVOT clauses: which columns they make, from what, and under which names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sqlglot import exp

from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.parsing import Node, text_of


@dataclass(frozen=True)
class PivotColumn:
    name: str
    values: list[Node]
    """What the pivot's keys are in the rows that it sums up."""
    aggregate: Node


@dataclass(frozen=True)
class UnpivotRow:
    label: str
    columns: list[Node]


def pivot_keys(pivot: exp.Pivot) -> list[Node]:
    """The names after FOR."""
    return _listed(pivot.fields[0].this)


def pivot_columns(pivot: exp.Pivot) -> list[PivotColumn]:
    columns = []
    for item in pivot.fields[0].expressions:
        label = item.alias or _value_text(item)
        for aggregate in pivot.expressions:
            name = label if len(pivot.expressions) == 1 else f"{label}_{aggregate.alias or _call_text(aggregate)}"
            columns.append(PivotColumn(name, _listed(item.unalias()), aggregate.unalias()))
    return columns


def unpivot_value_names(unpivot: exp.Pivot) -> list[str]:
    return [name.name for name in _listed(unpivot.expressions[0])]


def unpivot_rows(unpivot: exp.Pivot) -> list[UnpivotRow]:
    """The rows that each row becomes."""
    items = [(item.alias, _listed(item.unalias())) for item in unpivot.fields[0].expressions]
    return [UnpivotRow(alias or "_".join(column.name for column in columns), columns) for alias, columns in items]


def _listed(node: Node) -> list[Node]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node.this if type(node) is exp.Paren else node]


def _value_text(node: Node) -> str:
    """Spark names a column by its value, cast to a string."""
    if isinstance(node, exp.Tuple):
        return f"{{{', '.join(map(_value_text, node.expressions))}}}"
    if node.is_string:
        return node.name
    if isinstance(node, exp.Null | exp.Boolean):
        return node.sql().lower()
    if plain := re.fullmatch(r"(?i)(0|-?[1-9]\d*(?:\.\d+)?)|DATE\s*'(\d{4}-\d\d-\d\d)'", text_of(node)):
        return plain[1] or plain[2]
    raise UnsupportedSql(f"the PIVOT value {text_of(node)} without an alias")


def _call_text(node: Node) -> str:
    call = re.fullmatch(r"(?i)(sum|avg|min|max|count)\(\s*(?:\w+\.)?(\w+|\*)\s*\)", text_of(node))
    if not call:
        raise UnsupportedSql(f"`{text_of(node)}` without an alias, beside another aggregate in PIVOT")
    return f"{call[1].lower()}({call[2].replace('*', '1')})"
