"""A rule's UniqueColumns, Transform, SideInputs and Criteria as one query, in what Spark SQL and GoogleSQL share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.quoting import quote, quote_all
from guzzle_magic.tail.destinations import BatchLoad
from guzzle_magic.tail.tables import TableId

NO_ROUTE = "matches no condition of Split"


class TransformQuery:
    def __init__(self, work: BatchLoad, name_of: Callable[[TableId], str]) -> None:
        self._dest, self._variables, self._name_of = work.rule.dest, work.variables, name_of
        self.alias = self._dest.transient.alias

    def values(self, columns: Sequence[str]) -> dict[str, str]:
        """Each staged column, with a Transform in its place or after them."""
        names = {column_key(name): name for name in columns}
        values = {name: f"{self.alias}.{quote(name)}" for name in columns}
        for name, sql in self._dest.transform.items():
            values[names.get(column_key(name), name)] = f"({self._variables.in_sql(sql)}\n)"
        return values

    def select(self, values: Mapping[str, str], source: str, best_first: str = "", where: str = "") -> str:
        """Of the rows that share UniqueColumns, one is kept whole."""
        dest, in_sql = self._dest, self._variables.in_sql
        if keys := quote_all(dest.unique_columns):
            rank = f"row_number() OVER (PARTITION BY {keys}{best_first and f' ORDER BY {best_first}'})"
            source = f"SELECT * FROM (SELECT *, {rank} AS _guzzle_rank FROM ({source})) WHERE _guzzle_rank = 1"
        lines = [f"SELECT {', '.join(f'{sql} AS {quote(name)}' for name, sql in values.items())}"]
        lines.append(f"FROM ({source}) {self.alias}")
        for side in dest.side_inputs:
            table = side.table and self._name_of(TableId.parse(self._variables.in_text(side.table)))
            other = table or f"({in_sql(side.from_)}\n)"
            lines.append(f"{'INNER' if side.inner else 'LEFT'} JOIN {other} {side.alias} ON {in_sql(side.on)}")
        if conditions := [f"({sql}\n)" for sql in (in_sql(dest.transient.criteria), where) if sql]:
            lines.append(f"WHERE {' AND '.join(conditions)}")
        return "\n".join(lines)
