"""SELECT, its joins and set operations.

Output never uses the query's own names: tables become t1, t2 and columns c0, c1. So DuckDB's
different rules for aliases and letter case cannot pick another column than Spark would.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from guzzle_magic.errors import SqlError, UnsupportedSql, nearest
from guzzle_magic.sql import types
from guzzle_magic.sql.parsing import Node, TableName, text_of
from guzzle_magic.sql.translation.casts import cast, implicit, unify
from guzzle_magic.sql.translation.coercion import common_type
from guzzle_magic.sql.translation.expressions import condition, ordering, translate
from guzzle_magic.sql.translation.scopes import Field, Query, Scope, allow_only, member
from guzzle_magic.sql.translation.values import Value, typed
from guzzle_magic.sql.types import Column

GENERATORS = ("explode", "explode_outer")
_ROW_LIMITS = ("order", "limit", "offset")


@dataclass(frozen=True)
class _Rows:
    """A FROM clause, or a part of one."""

    sql: str
    fields: tuple[Field, ...]


class QueryTranslator:
    def __init__(self, tables: Mapping[TableName, Query]) -> None:
        """Each table's `sql` is what stands for it in a FROM clause."""
        self._tables = tables
        self._ctes: dict[str, Query] = {}
        self._numbers = count(1)

    def query(self, node: Node, outer: Scope | None = None) -> Query:
        enclosing_ctes, definitions = self._ctes, []
        if with_ := node.args.get("with_"):
            allow_only(with_, "expressions")
            for cte in with_.expressions:
                body, name = self.query(cte.this, outer), f"w{next(self._numbers)}"
                self._ctes = {**self._ctes, cte.alias.lower(): Query(name, _renamed(body.schema, cte))}
                definitions.append(f"{name} AS ({body.sql})")
        query = self._body(node, Scope((), self.query, outer))
        self._ctes = enclosing_ctes
        return replace(query, sql=f"WITH {', '.join(definitions)} {query.sql}") if definitions else query

    def _body(self, node: Node, scope: Scope) -> Query:
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.SetOperation):
            allow_only(node, "this", "expression", "distinct", "with_", *_ROW_LIMITS)
            query = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery):
            allow_only(node, "this", "alias", "with_", *_ROW_LIMITS)
            query = self.query(node.this, scope.outer)
        elif isinstance(node, exp.Values):
            query = self._values(node, scope)
        else:
            raise UnsupportedSql(f"`{text_of(node)}` as a query")
        if not any(node.args.get(part) for part in _ROW_LIMITS):
            return query
        rows = self._aliased(f"({query.sql})", query.schema)
        limits = _order_and_limit(node, replace(scope, fields=rows.fields), rows.fields)
        return replace(query, sql=f"SELECT * FROM {rows.sql}{limits}")

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Query:
        left, right = (self.query(side, scope.outer) for side in (node.this, node.expression))
        if len(left.schema) != len(right.schema):
            raise SqlError(f"The sides of {node.key.upper()} have {len(left.schema)} and {len(right.schema)} columns.")
        pairs = zip(left.schema, right.schema, strict=True)
        schema = tuple(Column(a.name, common_type([a.type, b.type])) for a, b in pairs)
        sides = []
        for side in (left, right):
            rows = self._aliased(f"({side.sql})", side.schema)
            values = (cast(f.value, c.type).sql for f, c in zip(rows.fields, schema, strict=True))
            sides.append(f"SELECT {', '.join(values)} FROM {rows.sql}")
        operator = f" {node.key.upper()}{'' if node.args.get('distinct') else ' ALL'} "
        return Query(operator.join(sides), schema)

    def _values(self, node: exp.Values, scope: Scope) -> Query:
        rows = [[translate(item, scope) for item in row.expressions] for row in node.expressions]
        if len({len(row) for row in rows}) != 1:
            raise SqlError("The rows of VALUES differ in length.")
        columns = [unify(list(column)) for column in zip(*rows, strict=True)]
        tuples = (f"({', '.join(value.sql for value in row)})" for row in zip(*columns, strict=True))
        schema = tuple(Column(f"col{n}", column[0].type) for n, column in enumerate(columns, 1))
        return Query(f"SELECT * FROM (VALUES {', '.join(tuples)})", schema)

    def _select(self, node: exp.Select, scope: Scope) -> Query:
        allow_only(
            node,
            *("expressions", "distinct", "from_", "joins", "laterals", "where", "group", "having"),
            *("windows", "with_", "hint", *_ROW_LIMITS),
        )
        rows = self._from(node, scope)
        windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        scope = replace(scope, fields=rows.fields, windows=windows)
        outputs = _select_list(node, scope)
        with_aliases = replace(scope.nested(outputs), ungrouped=scope)

        items = ", ".join(field.value.sql for field in outputs)
        sql = f"SELECT {'DISTINCT ' if node.args.get('distinct') else ''}{items}"
        if rows.sql:
            sql += f" FROM {rows.sql}"
        if where := node.args.get("where"):
            sql += f" WHERE {condition(where.this, scope)}"
        if group := node.args.get("group"):
            sql += f" GROUP BY {_grouping(group, scope, outputs)}"
        if having := node.args.get("having"):
            sql += f" HAVING {condition(having.this, with_aliases)}"
        sql += _order_and_limit(node, with_aliases, outputs)
        return Query(sql, tuple(Column(field.name, field.value.type) for field in outputs))

    def _from(self, node: exp.Select, scope: Scope) -> _Rows:
        from_ = node.args.get("from_")
        rows = self._source(from_.this, scope) if from_ else _Rows("", ())
        for join in node.args.get("joins") or ():
            rows = self._join(rows, join, scope)
        for lateral in node.args.get("laterals") or ():
            rows = self._lateral_view(rows, lateral, scope)
        return rows

    def _source(self, node: Node, scope: Scope) -> _Rows:
        table: tuple[str, ...] = ()
        if isinstance(node, exp.Table):
            allow_only(node, "this", "db", "catalog", "alias", "version")
            if not isinstance(node.this, exp.Identifier):
                raise UnsupportedSql(f"the table function {node.this.name}")
            name = TableName.of(node)
            table = tuple(part.lower() for part in name.parts)
            query = (len(table) == 1 and self._ctes.get(table[0])) or self._tables[name]
        else:
            query = self.query(node, scope.outer)
            query = replace(query, sql=f"({query.sql})")
        return self._aliased(query.sql, _renamed(query.schema, node), (node.alias.lower(),) if node.alias else table)

    def _aliased(self, sql: str, schema: types.Schema, table: tuple[str, ...] = ()) -> _Rows:
        alias = f"t{next(self._numbers)}"
        fields = tuple(Field(c.name, Value(f"{alias}.c{n}", c.type), table) for n, c in enumerate(schema))
        return _Rows(f"{sql} AS {alias}({', '.join(f'c{n}' for n in range(len(schema)))})", fields)

    def _join(self, left: _Rows, join: exp.Join, scope: Scope) -> _Rows:
        allow_only(join, "this", "side", "kind", "on", "using")
        right = self._source(join.this, scope)
        kind = join.kind if join.kind in ("SEMI", "ANTI") else join.side or "INNER"
        if kind != join.side and join.side == "RIGHT":
            raise UnsupportedSql(f"RIGHT {kind} JOIN")
        fields = left.fields + right.fields
        on = condition(join.args["on"], replace(scope, fields=fields)) if join.args.get("on") else "true"
        if using := [name.name for name in join.args.get("using") or ()]:
            sides = [replace(scope, fields=side.fields, outer=None) for side in (left, right)]
            pairs = [[side.resolve([name]) for side in sides] for name in using]
            on = " AND ".join(" = ".join(value.sql for value in unify(pair)) for pair in pairs)
            shared = tuple(Field(name, _joined_key(kind, *pair)) for name, pair in zip(using, pairs, strict=True))
            names = {name.lower() for name in using}
            fields = shared + tuple(replace(f, needs_table=True) if f.name.lower() in names else f for f in fields)
        if kind in ("SEMI", "ANTI"):
            fields = fields[: -len(right.fields)]
        return _Rows(f"{left.sql} {kind} JOIN {right.sql} ON {on}", fields)

    def _lateral_view(self, rows: _Rows, lateral: exp.Lateral, scope: Scope) -> _Rows:
        allow_only(lateral, "this", "view", "outer", "alias")
        call, scope = lateral.this, replace(scope, fields=rows.fields)
        if call.name.lower() not in GENERATORS or len(call.expressions) != 1:
            raise UnsupportedSql(f"LATERAL VIEW {call.name}")
        items = translate(call.expressions[0], scope)
        if items.type.kind != "array":
            raise UnsupportedSql(f"explode of {items.type}")
        name = (lateral.alias_column_names or ["col"])[0]
        argument = call.expressions[0]
        if isinstance(argument, exp.Anonymous) and argument.name.lower() == "array" and len(argument.expressions) == 1:
            element = translate(argument.expressions[0], scope).sql  # This only names a value.
        elif lateral.args.get("outer") or call.name.lower() == "explode_outer":
            element = f"unnest(if(len({items.sql}) > 0, {items.sql}, [NULL]))"
        else:
            element = f"unnest({items.sql})"
        # In the select list, unnest streams; as a lateral join it would first gather every row.
        values = ", ".join([*(field.value.sql for field in rows.fields), element])
        fields = (*rows.fields, Field(name, Value("", items.type.element), (lateral.alias.lower(),)))
        widened = self._aliased(
            f"(SELECT {values}{' FROM ' if rows.sql else ''}{rows.sql})",
            tuple(Column(field.name, field.value.type) for field in fields),
        )
        renamed = (replace(old, value=new.value) for old, new in zip(fields, widened.fields, strict=True))
        return _Rows(widened.sql, tuple(renamed))


def _joined_key(kind: str, left: Value, right: Value) -> Value:
    if kind != "FULL":
        return right if kind == "RIGHT" else left
    left, right = unify([left, right])
    return Value(f"coalesce({left.sql}, {right.sql})", left.type)


def _renamed(schema: types.Schema, node: Node) -> types.Schema:
    if not (names := node.alias_column_names):
        return schema
    if len(names) != len(schema):
        raise SqlError(f"'{node.alias}' names {len(names)} columns, but has {len(schema)}.")
    return tuple(Column(name, column.type) for name, column in zip(names, schema, strict=True))


def _select_list(node: exp.Select, scope: Scope) -> tuple[Field, ...]:
    outputs: list[Field] = []
    aliases: list[Field] = []
    for item in node.expressions:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            outputs.extend(_expand_star(item, scope))
            continue
        try:
            value = translate(item.unalias(), scope)
        except SqlError:
            # An earlier alias serves only where the tables have no such column.
            value = translate(item.unalias(), replace(scope, outer=replace(scope, fields=tuple(aliases))))
        outputs.append(Field(_output_name(item), typed(value.sql, value.type) if value.type == types.VOID else value))
        if isinstance(item, exp.Alias):
            aliases.append(outputs[-1])
    return tuple(outputs)


def _output_name(item: Node) -> str:
    if isinstance(item, exp.Alias) and not isinstance(item.args["alias"], exp.Identifier):
        raise UnsupportedSql("the `:` operator")
    if isinstance(item, exp.Alias | exp.Column | exp.Dot | exp.Literal):
        return item.alias_or_name
    if isinstance(item, exp.Cast | exp.Paren) and isinstance(item.this, exp.Column):
        return item.this.name
    return text_of(item).replace("(*)", "(1)")


def _expand_star(item: Node, scope: Scope) -> list[Field]:
    star = item if isinstance(item, exp.Star) else item.this
    allow_only(star, "except_")
    table = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
    fields = [f for f in scope.fields if (f.belongs_to(table) if table else not f.needs_table)]
    if not fields and table:
        parent = scope.resolve(table)
        fields = [Field(child.name, member(parent, child.name)) for child in parent.type.children]
    if not fields:
        raise SqlError("`*` stands for no column here.")
    for column in star.args.get("except_") or ():
        unwanted = translate(column, scope)
        if all(field.value != unwanted for field in fields):
            raise SqlError(f"EXCEPT names '{column.name}'.", cure=nearest(column.name, (f.name for f in fields)))
        fields = [field for field in fields if field.value != unwanted]
    return [Field(field.name, field.value) for field in fields]


def _by_position(node: Node, outputs: tuple[Field, ...]) -> int | None:
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(outputs):
        raise SqlError(f"There is no column at position {node.name} of the select list.")
    return int(node.name)


def _grouping(group: exp.Group, scope: Scope, outputs: tuple[Field, ...]) -> str:
    allow_only(group, "expressions", "all")
    if group.args.get("all"):
        return "ALL"
    with_aliases = replace(scope, outer=replace(scope, fields=outputs))

    def key(node: Node) -> str:
        if isinstance(node, exp.Rollup | exp.Cube) and node.expressions:
            return f"{node.key.upper()} ({', '.join(map(key, node.expressions))})"
        if position := _by_position(node, outputs):
            return outputs[position - 1].value.sql
        return translate(node, with_aliases).sql

    return ", ".join(map(key, group.expressions))


def _order_and_limit(node: Node, scope: Scope, outputs: tuple[Field, ...]) -> str:
    sql = ""
    if order := node.args.get("order"):
        sql += f" ORDER BY {', '.join(_sort_keys(order, scope, outputs))}"
    for clause in ("limit", "offset"):
        if limit := node.args.get(clause):
            allow_only(limit, "expression")
            sql += f" {clause.upper()} {implicit(translate(limit.expression, scope), types.BIGINT).sql}"
    return sql


def _sort_keys(order: exp.Order, scope: Scope, outputs: tuple[Field, ...]) -> Iterator[str]:
    positions = {field.value.sql: n for n, field in enumerate(outputs, 1)}
    for item in order.expressions:
        if (position := _by_position(item.this, outputs)) is not None:
            yield ordering(item, str(position))
        else:
            sql = translate(item.this, scope).sql
            yield ordering(item, str(positions.get(sql, sql)))
