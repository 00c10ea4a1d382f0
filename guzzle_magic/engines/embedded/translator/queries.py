"""SELECT, its joins and set operations.

Output never uses the query's own names: tables become t1, t2 and columns c0, c1. So DuckDB's
different rules for aliases and letter case cannot pick another column than Spark would.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from guzzle_magic.engines.embedded.translator.casts import cast, unify
from guzzle_magic.engines.embedded.translator.expressions import condition, translate
from guzzle_magic.engines.embedded.translator.generators import generate, generator_in
from guzzle_magic.engines.embedded.translator.grouping import group_by_and_having, grouping_keys
from guzzle_magic.engines.embedded.translator.pivots import pivot, unpivot
from guzzle_magic.engines.embedded.translator.pushdown import Pushdown, is_slot
from guzzle_magic.engines.embedded.translator.recursion import recursion, recursive_parts
from guzzle_magic.engines.embedded.translator.scopes import NameScope, Query, ScopeColumn, allow_only
from guzzle_magic.engines.embedded.translator.select_lists import aggregates_in, order_and_limit, qualify, select_list
from guzzle_magic.engines.embedded.translator.time_windows import with_window_column
from guzzle_magic.engines.embedded.translator.values import Value, with_stable_errors
from guzzle_magic.errors import SqlError, UnknownColumn, UnsupportedSql
from guzzle_magic.sql import types
from guzzle_magic.sql.coercion import common_type
from guzzle_magic.sql.parsing import Node, TableName, text_of
from guzzle_magic.sql.types import Column

_ROW_LIMITS = ("order", "sort", "cluster", "distribute", "limit", "offset")


@dataclass(frozen=True)
class _Rows:
    """A FROM clause, or a part of one."""

    sql: str
    fields: tuple[ScopeColumn, ...]
    query: str | None = None
    """Where it is just one of the given tables."""


class QueryTranslator:
    def __init__(self, pushdown: Pushdown) -> None:
        self._pushdown = pushdown
        self._ctes: dict[str, Query] = {}
        self._numbers = count(1)

    def query(self, node: Node, outer: NameScope | None = None) -> Query:
        enclosing_ctes, definitions = self._ctes, []
        if with_ := node.args.get("with_"):
            allow_only(with_, "expressions", "recursive")
            for cte in with_.expressions:
                body, name = self._definition(cte, outer), f"w{next(self._numbers)}"
                self._ctes = {**self._ctes, cte.alias.lower(): Query(name, _renamed(body.schema, cte))}
                self._pushdown.note_cte(cte, name, body)
                definitions.append(f"{name} AS ({body.sql})")
        query = self._body(node, NameScope((), self.query, outer))
        self._ctes = enclosing_ctes
        if not definitions:
            return query
        body_sql = query.sql if query.sql.startswith("SELECT") else f"SELECT * FROM ({query.sql})"
        return replace(query, sql=f"WITH {', '.join(definitions)} {body_sql}")

    def _definition(self, cte: exp.CTE, outer: NameScope | None) -> Query:
        if (parts := recursive_parts(cte)) is None:
            return self.query(cte.this, outer)

        def step_over(level: Query) -> Query:
            self._ctes = {**self._ctes, cte.alias.lower(): level}
            return self.query(parts[1], outer)

        first = self.query(parts[0], outer)
        return recursion(cte, f"w{next(self._numbers)}", Query(first.sql, _renamed(first.schema, cte)), step_over)

    def _body(self, node: Node, scope: NameScope) -> Query:
        if isinstance(node, exp.Select):
            return self._select(with_window_column(node), scope)
        if isinstance(node, exp.SetOperation):
            allow_only(node, "this", "expression", "distinct", "with_", *_ROW_LIMITS)
            query = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery):
            allow_only(node, "this", "alias", "pivots", "joins", "with_", *_ROW_LIMITS)
            if node.this.args.get("pivots"):
                raise UnsupportedSql("PIVOT or UNPIVOT inside brackets")
            query = self.query(node.this, scope.outer)
        elif isinstance(node, exp.Values):
            query = self._values(node, scope)
        else:
            raise UnsupportedSql(f"`{text_of(node)}` as a query")
        query = replace(query, schema=_renamed(query.schema, node))
        if not any(node.args.get(part) for part in _ROW_LIMITS):
            return query
        rows = self._aliased(f"({query.sql})", query.schema)
        try:
            limits = order_and_limit(node, replace(scope, fields=rows.fields), rows.fields)
        except UnknownColumn as error:  # Spark also looks at the tables inside the brackets.
            raise SqlError(error.what, cure=error.cure) from error
        return replace(query, sql=f"SELECT * FROM {rows.sql}{limits}")

    def _set_operation(self, node: exp.SetOperation, scope: NameScope) -> Query:
        left, right = (self.query(side, scope.outer) for side in (node.this, node.expression))
        if len(left.schema) != len(right.schema):
            raise SqlError(f"The sides of {node.key.upper()} have {len(left.schema)} and {len(right.schema)} columns.")
        pairs = zip(left.schema, right.schema, strict=True)
        schema = tuple(Column(a.name, common_type([a.type, b.type])) for a, b in pairs)
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            _refuse_maps(column.type for column in schema)
        sides = []
        for side in (left, right):
            rows = self._aliased(f"({side.sql})", side.schema)
            values = (cast(f.value, c.type).sql for f, c in zip(rows.fields, schema, strict=True))
            sides.append(f"SELECT {', '.join(values)} FROM {rows.sql}")
        operator = f" {node.key.upper()}{'' if node.args.get('distinct') else ' ALL'} "
        return Query(operator.join(sides), schema)

    def _values(self, node: exp.Values, scope: NameScope) -> Query:
        rows = [[translate(item.unalias(), scope) for item in row.expressions] for row in node.expressions]
        if len({len(row) for row in rows}) != 1:
            raise SqlError("The rows of VALUES differ in length.")
        columns = [_of_one_type(list(column)) for column in zip(*rows, strict=True)]
        tuples = (f"({', '.join(value.sql for value in row)})" for row in zip(*columns, strict=True))
        names = [item.alias or f"col{n}" for n, item in enumerate(node.expressions[0].expressions, 1)]
        schema = tuple(Column(name, column[0].type) for name, column in zip(names, columns, strict=True))
        return Query(f"SELECT * FROM (VALUES {', '.join(tuples)})", schema)

    def _select(self, node: exp.Select, scope: NameScope) -> Query:
        allow_only(
            node,
            *("expressions", "distinct", "from_", "joins", "laterals", "where", "group", "having"),
            *("windows", "qualify", "with_", "hint", *_ROW_LIMITS),
        )
        rows = self._from(node, scope)
        where = node.args.get("where")
        rows, generated = self._generating(node, rows, scope)
        windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        scope = replace(scope, fields=rows.fields, windows=windows)
        scope = replace(scope, grouping_keys=grouping_keys(node, scope))
        outputs = select_list(node, scope, generated)

        if node.args.get("distinct"):
            _refuse_maps(field.value.type for field in outputs)
        items = ", ".join(field.value.sql for field in outputs)
        ending = group_by_and_having(node, scope, outputs) + qualify(node, scope, outputs)
        ending += order_and_limit(node, replace(scope.nested(outputs), ungrouped=scope), outputs)
        if " OVER (" in items + ending:
            items, ending = with_stable_errors(items), with_stable_errors(ending)
        sql = f"SELECT {'DISTINCT ' if node.args.get('distinct') else ''}{items}"
        if rows.sql:
            sql += f" FROM {rows.sql}"
        if where and not generated:
            sql += f" WHERE {condition(where.this, scope)}"
        sql += ending
        # Loads stack views that only rename, and planning each would cost as much as a small job's rows.
        if rows.query and sql == f"SELECT {', '.join(field.value.sql for field in rows.fields)} FROM {rows.sql}":
            sql = rows.query
        self._pushdown.note_select(node, scope, outputs, sql)
        return Query(sql, tuple(Column(field.name, field.value.type) for field in outputs))

    def _generating(self, node: exp.Select, rows: _Rows, scope: NameScope) -> tuple[_Rows, list[ScopeColumn]]:
        """Applies WHERE and then the select list's generator, if it has one."""
        items = [(item, call) for item in node.expressions if (call := generator_in(item))]
        if not items:
            return rows, []
        if len(items) > 1 or node.args.get("group") or any(any(aggregates_in(item)) for item in node.expressions):
            raise UnsupportedSql("a generator beside another, an aggregate or a window in one select list")
        if where := node.args.get("where"):
            rows = _Rows(f"{rows.sql} WHERE {condition(where.this, replace(scope, fields=rows.fields))}", rows.fields)
        item, generator = items[0]
        names = [name.name for name in item.aliases] if isinstance(item, exp.Aliases) else [item.alias]
        return self._widened(rows, generator, scope, list(filter(None, names)))

    def _from(self, node: exp.Select, scope: NameScope) -> _Rows:
        from_ = node.args.get("from_")
        rows = self._joined(from_.this, node, scope) if from_ else _Rows("", ())
        for lateral in node.args.get("laterals") or ():
            allow_only(lateral, "this", "view", "outer", "alias")
            names, outer = lateral.alias_column_names, bool(lateral.args.get("outer"))
            rows, generated = self._widened(rows, lateral.this, scope, names, lateral.alias, outer=outer)
            rows = replace(rows, fields=(*rows.fields, *generated))
        return rows

    def _joined(self, first: Node, holder: Node, scope: NameScope) -> _Rows:
        """A table with the joins of `holder`, and the pivots among them."""
        rows = self._pivoted(self._source(first, scope), first, scope)
        joins = holder.args.get("joins") or ()
        for number, join in enumerate(joins, 1):
            # A pivot reaches back to the last comma, which the parser does not tell from CROSS JOIN.
            is_plain = all(one.args.get("on") or one.args.get("using") for one in joins[:number])
            if join.this.args.get("pivots") or (join.args.get("pivots") and not is_plain):
                raise UnsupportedSql("PIVOT or UNPIVOT after a join without a condition")
            rows = self._pivoted(self._join(rows, join, scope), join, scope)
        return rows

    def _pivoted(self, rows: _Rows, node: Node, scope: NameScope) -> _Rows:
        for clause in node.args.get("pivots") or ():
            if len(clause.fields) != 1 or clause.args.get("group") or clause.alias_column_names:
                raise UnsupportedSql("this form of PIVOT or UNPIVOT")
            rule = unpivot if clause.unpivot else pivot
            query, kept = rule(clause, rows.sql, replace(scope, fields=rows.fields))
            rows = self._aliased(f"({query.sql})", query.schema, (clause.alias.lower(),))
            if not clause.alias:
                passed = [replace(old, value=new.value) for old, new in zip(kept, rows.fields, strict=False)]
                rows = replace(rows, fields=(*passed, *rows.fields[len(kept) :]))
        return rows

    def _source(self, node: Node, scope: NameScope) -> _Rows:
        table: tuple[str, ...] = ()
        if (alias := node.args.get("alias")) and alias.this and not isinstance(alias.this, exp.Identifier):
            raise UnsupportedSql(f"`{text_of(node)}`")
        if isinstance(node, exp.Subquery) and _is_join_in_brackets(node):
            allow_only(node, "this", "pivots", "joins")
            rows = self._joined(node.this, node.this, scope)
            return _Rows(f"({rows.sql})" if node.this.args.get("joins") else rows.sql, rows.fields)
        if isinstance(node, exp.Table):
            allow_only(node, "this", "db", "catalog", "alias", "version", "pivots", "joins")
            if not isinstance(node.this, exp.Identifier):
                return self._table_function(node, scope)
            name = TableName.of(node)
            table = tuple(part.lower() for part in name.parts)
            query = (len(table) == 1 and self._ctes.get(table[0])) or self._pushdown.slot(name)
        else:
            query = self.query(node, scope.outer)
            query = replace(query, sql=f"({query.sql})")
        rows = self._aliased(query.sql, _renamed(query.schema, node), (node.alias.lower(),) if node.alias else table)
        return replace(rows, query=query.sql[1:-1]) if is_slot(query.sql) else rows

    def _table_function(self, node: exp.Table, scope: NameScope) -> _Rows:
        call, nothing = node.this, replace(scope, outer=None)
        if call.name.lower() == "range" and 1 <= len(call.expressions) <= 4:  # The fourth is for partitions.
            bounds = ", ".join(cast(translate(bound, nothing), types.BIGINT).sql for bound in call.expressions[:3])
            schema = _renamed((Column("id", types.BIGINT),), node)
            return self._aliased(f"range({bounds})", schema, (node.alias.lower(),))
        if any(argument.find(exp.Column) for argument in call.expressions):
            raise UnsupportedSql(f"the table function {call.name} over another table's columns")
        return self._generated(call, node, nothing)

    def _generated(self, call: Node, table: Node, scope: NameScope) -> _Rows:
        if (name := call.name.lower()).startswith("variant_explode"):
            call = exp.Anonymous(this=name.replace("variant_explode", "inline"), expressions=[call.copy()])
            call.expressions[0].meta["is_table"] = True
        rows, generated = self._widened(_Rows("", ()), call, scope, table.alias_column_names, table.alias)
        return replace(rows, fields=tuple(generated))

    def _lateral(self, node: exp.Lateral, scope: NameScope) -> _Rows:
        """A subquery or generator that reads the tables before it, which are the scope's outer ones."""
        allow_only(node, "this", "alias")
        if isinstance(node.this, exp.Subquery):
            named = node if node.args.get("alias") else node.this
            query = self.query(node.this, scope.outer)
            rows = self._aliased(f"({query.sql})", _renamed(query.schema, named), (named.alias.lower(),))
        else:
            rows = self._generated(node.this, node, scope)
        return replace(rows, sql=f"LATERAL {rows.sql}")

    def _aliased(self, sql: str, schema: types.Schema, table: tuple[str, ...] = ()) -> _Rows:
        alias = f"t{next(self._numbers)}"
        fields = tuple(ScopeColumn(c.name, Value(f"{alias}.c{n}", c.type), table) for n, c in enumerate(schema))
        self._pushdown.note_source(sql, fields)
        return _Rows(f"{sql} AS {alias}({', '.join(f'c{n}' for n in range(len(schema)))})", fields)

    def _join(self, left: _Rows, join: exp.Join, scope: NameScope) -> _Rows:
        allow_only(join, "this", "side", "kind", "on", "using", "method", "pivots")
        if join.this.args.get("joins"):
            raise UnsupportedSql("a join inside another, without brackets")
        if isinstance(join.this, exp.Lateral):
            if join.side in ("RIGHT", "FULL") or join.kind in ("SEMI", "ANTI") or join.method:
                raise SqlError("LATERAL goes only with an inner, left or cross join.")
            right = self._lateral(join.this, replace(scope, outer=replace(scope, fields=left.fields)))
        else:
            right = self._source(join.this, scope)
        using = [name.name for name in join.args.get("using") or ()]
        if join.method == "NATURAL":
            on_right = {field.name.lower() for field in right.fields}
            using = [field.name for field in left.fields if field.name.lower() in on_right and not field.needs_table]
        elif join.method:
            raise UnsupportedSql(f"{join.method} JOIN")
        kind = join.kind if join.kind in ("SEMI", "ANTI") else join.side or "INNER"
        if kind != join.side and join.side == "RIGHT":
            raise UnsupportedSql(f"RIGHT {kind} JOIN")
        fields = left.fields + right.fields
        on = condition(join.args["on"], replace(scope, fields=fields)) if join.args.get("on") else "true"
        if using:
            sides = [replace(scope, fields=side.fields, outer=None) for side in (left, right)]
            pairs = [[side.resolve([name]) for side in sides] for name in using]
            on = " AND ".join(" = ".join(value.sql for value in unify(pair)) for pair in pairs)
            shared = tuple(ScopeColumn(name, _joined_key(kind, *pair)) for name, pair in zip(using, pairs, strict=True))
            places = {name.lower(): n for n, name in enumerate(using)}
            kept = left.fields if kind in ("SEMI", "ANTI") else fields
            copies = sorted((f for f in kept if f.name.lower() in places), key=lambda f: places[f.name.lower()])
            others = (f for f in kept if f.name.lower() not in places)
            fields = (*shared, *(replace(f, needs_table=True) for f in copies), *others)
        elif kind in ("SEMI", "ANTI"):
            fields = left.fields
        return _Rows(f"{left.sql} {kind} JOIN {right.sql} ON {on}", fields)

    def _widened(
        self, rows: _Rows, call: Node, scope: NameScope, names: list[str], table: str = "", *, outer: bool = False
    ) -> tuple[_Rows, list[ScopeColumn]]:
        """The rows, each repeated for its items, and the generator's columns."""
        generated = generate(call, replace(scope, fields=rows.fields), outer=outer)
        # In the select list, unnest streams; as a lateral join it would first gather every row.
        values = [*(field.value for field in rows.fields), generated.item]
        widened = self._aliased(
            f"(SELECT {', '.join(value.sql for value in values)}{' FROM ' if rows.sql else ''}{rows.sql})",
            tuple(Column("", value.type) for value in values),
        )
        kept = (replace(old, value=new.value) for old, new in zip(rows.fields, widened.fields, strict=False))
        return _Rows(widened.sql, tuple(kept)), generated.fields(widened.fields[-1].value, names, table)


def _is_join_in_brackets(node: exp.Subquery) -> bool:
    """Or a lone table or subquery, whose alias is seen outside the brackets."""
    if not isinstance(inner := node.this, exp.Subquery | exp.Values):
        return isinstance(inner, exp.Table)
    has_names = inner.alias or (isinstance(inner, exp.Subquery) and _is_join_in_brackets(inner))
    return bool(inner.args.get("joins") or (has_names and not node.alias))


def _refuse_maps(compared: Iterable[types.Type]) -> None:
    if any(type_.holds("map", "variant") for type_ in compared):
        raise SqlError("Rows with a map or a variant cannot be compared, as DISTINCT and set operations would.")


def _of_one_type(column: list[Value]) -> list[Value]:
    kinds = {value.type for value in column} - {types.VOID}
    if types.STRING in kinds and len(kinds) > 1:
        raise SqlError("A column of VALUES mixes strings with other types.", cure="Cast them to one type.")
    return unify(column)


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
