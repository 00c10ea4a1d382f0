"""Fills cells from the settings' defaults and overrides, the most specific selector winning."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from guzzle_magic.bundles.errors import ConfigurationError
from guzzle_magic.bundles.table_list import TableList, cell_text
from guzzle_magic.errors import nearest
from guzzle_magic.plugins.formats import column_key

FIRST_SUBGROUP = "01"
GROUP_COLUMNS = ("project_name", "prefix", "subgroup")

Cells = dict[str, str]


class SelectorValues:
    """Values by selector: `*`, a project, a prefix, or a prefix and subgroup."""

    def __init__(self, name: str, mapping: Mapping[str, Any], known: Collection[str]) -> None:
        self.name, self._known, self._matched = name, known, {"*"}
        is_group = [isinstance(value, Mapping) and column_key(key) != "tags" for key, value in mapping.items()]
        if any(is_group) and not all(is_group):
            raise ConfigurationError(
                "Columns and selectors are mixed.", where=name, cure="Put the values for all rows under '*'."
            )
        groups = mapping if any(is_group) else {"*": mapping}
        self._groups = {selector.strip(): self._cells(values) for selector, values in groups.items()}

    def _cells(self, values: Mapping[str, Any]) -> Cells:
        return {column_key(k) if column_key(k) in self._known else k: cell_text(v).strip() for k, v in values.items()}

    @property
    def columns(self) -> list[str]:
        return [column for cells in self._groups.values() for column in cells]

    def for_group(self, cells: Cells) -> Cells:
        project, subgroup = cells.get("project_name", ""), cells.get("subgroup") or FIRST_SUBGROUP
        prefix, padded = cells.get("prefix") or project, subgroup.rjust(2, "0")
        values: Cells = {}
        for selector in ("*", project, prefix, f"{prefix}_{padded.removeprefix('0')}", f"{prefix}_{padded}"):
            if selector in self._groups:
                self._matched.add(selector)
                values |= self._groups[selector]
        return values

    def unmatched(self, groups: Collection[str]) -> list[str]:
        return [
            f"The selector '{selector}' of {self.name} matches no row. {nearest(selector, groups)}"
            for selector in self._groups
            if selector not in self._matched
        ]


def apply_settings(table_list: TableList, defaults: SelectorValues, overrides: SelectorValues) -> None:
    layers: dict[tuple[str | None, ...], tuple[Cells, Cells]] = {}
    for row in table_list.rows:
        group = tuple(map(row.cells.get, GROUP_COLUMNS))
        if group not in layers:
            layers[group] = _layers(row.cells, defaults, overrides)
        under, over = layers[group]
        if under or over:
            row.cells = under | row.cells | over
    table_list.columns = list(dict.fromkeys([*table_list.columns, *defaults.columns, *overrides.columns]))
    groups = {name for group in layers for name in group[:2] if name}
    table_list.findings.warnings += defaults.unmatched(groups) + overrides.unmatched(groups)


def _layers(cells: Cells, defaults: SelectorValues, overrides: SelectorValues) -> tuple[Cells, Cells]:
    """The group's defaults and overrides. Repeated, since a supplied project, prefix or subgroup can match more."""
    under: Cells = {}
    over: Cells = {}
    for _ in range(len(GROUP_COLUMNS) + 1):
        group = under | cells | over
        under, over = under | defaults.for_group(group), over | overrides.for_group(group)
    return under, over
