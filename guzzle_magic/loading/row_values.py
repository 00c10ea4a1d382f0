"""The SQL fragments that every operation builds on. The source is `s` and the table `t`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from guzzle_magic.loading.additional_columns import Framework
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.schema_evolution import IS_DELETE, TableShape, given_value, now, order_column
from guzzle_magic.plugins.engines import fetch
from guzzle_magic.plugins.formats import column_key
from guzzle_magic.sql.conversions import comparable
from guzzle_magic.sql.parsing import columns_in
from guzzle_magic.sql.quoting import all_of, any_of, literal, quote

SEQUENCE = "_guzzle_sequence"


@dataclass(frozen=True)
class RowValues:
    context: RunContext
    shape: TableShape

    def has(self, kind: Framework) -> bool:
        return kind in self.shape.framework

    @property
    def can_mark_deleted(self) -> bool:
        return self.shape.section.delete_absent or self.has(Framework.CURRENT) or self.has(Framework.END)

    def stored(self, kind: Framework) -> str:
        return f"t.{quote(self.shape.framework[kind].name)}"

    def setting(self, values: Mapping[Framework, str]) -> dict[str, str]:
        """Assignments of these values, leaving out the framework columns that the job lacks."""
        return {self.shape.framework[kind].name: sql for kind, sql in values.items() if self.has(kind)}

    def time(self, kind: Framework, *, has_source_row: bool = True) -> str | None:
        """A framework column's configured value. None if it has none, or needs a source row that is absent."""
        column = self.shape.section.column_for(kind)
        if column is None or column.sql is None:
            return None
        if kind in self._constants:
            return self._constants[kind]
        return f"s.{given_value(kind)}" if has_source_row else None

    def refreshed(self, *, is_current: bool, has_source_row: bool = True) -> dict[str, str]:
        refresh = self.time(Framework.REFRESHED, has_source_row=has_source_row) or now(self.context)
        return self.setting({Framework.CURRENT: "'Y'" if is_current else "'N'", Framework.REFRESHED: refresh})

    def created(self) -> str:
        return self.time(Framework.CREATED) or now(self.context)

    def inserted(self) -> dict[str, str]:
        new = self.setting({Framework.CREATED: self.created(), Framework.SEQUENCE: f"s.{SEQUENCE}"})
        return self.copied(self.shape.supplied) | self.refreshed(is_current=True) | new

    def copied(self, names: Iterable[str]) -> dict[str, str]:
        return {name: f"s.{quote(name)}" for name in names}

    def differ(self, names: Iterable[str]) -> str:
        return any_of(f"NOT ({self._comparable('s', name)} <=> {self._comparable('t', name)})" for name in names)

    def flag_is(self, letter: str) -> str:
        return (
            f"({self.stored(Framework.CURRENT)} <=> CAST('{letter}' AS {self.shape.framework[Framework.CURRENT].type}))"
        )

    @cached_property
    def same_key(self) -> str:
        # With plain equality, a NULL key would be inserted again on every run.
        return all_of(f"s.{quote(key)} <=> t.{quote(key)}" for key in self.shape.keys)

    @cached_property
    def updated_columns(self) -> list[str]:
        names = list(self.shape.supplied)
        if (wanted := self.shape.section.merge_columns) is not None:
            names = [*self.shape.named(wanted, "merge_columns"), *self.order_columns.values()] if wanted else []
        return [name for name in dict.fromkeys(names) if name not in self.shape.keys]

    @cached_property
    def order_columns(self) -> dict[str, str]:
        """The keep_latest_by columns, as far as the table stores them: source name to table name."""
        stored = {column_key(name): name for name in self.shape.supplied}
        columns = {}
        for number, name in enumerate(self.shape.section.keep_latest_by):
            if column_key(name) not in stored:
                break
            columns[order_column(number)] = stored[column_key(name)]
        return columns

    def is_stale(self, *, or_equal: bool = False) -> str:
        """Whether the source row is older than the stored one. NULL is oldest."""
        stale = str(or_equal and bool(self.order_columns)).lower()
        for incoming, name in reversed(self.order_columns.items()):
            s, t = f"s.{incoming}", f"t.{quote(name)}"
            stale = f"CASE WHEN {s} <=> {t} THEN {stale} ELSE coalesce({s} < {t}, {s} IS NULL) END"
        return stale

    @property
    def is_delete(self) -> str:
        return f"s.{IS_DELETE}" if self.shape.section.delete_when else "false"

    def _comparable(self, alias: str, name: str) -> str:
        return comparable(f"{alias}.{quote(name)}", self.shape.type_of(name))

    @cached_property
    def _constants(self) -> dict[Framework, str]:
        """Values that read no column are worked out once, so that `current_timestamp` is one moment."""
        constant = {
            column.framework_column: f"CAST({column.sql} AS {self.shape.framework[column.framework_column].type})"
            for column in self.shape.section.additional_columns
            if column.framework_column and column.sql and not columns_in(column.sql)
        }
        values = fetch(self.context.engine, f"SELECT {', '.join(constant.values())}")[0] if constant else ()
        return dict(zip(constant, map(literal, values), strict=True))
