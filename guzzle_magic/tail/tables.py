"""A table's name, as rules write it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from guzzle_magic.errors import ConfigError

_NAME = re.compile(
    r"(?:(?:(?P<project>\w[\w.:-]*)[:.])?(?P<dataset>\w+)\.)?(?P<name>\w[\w-]*)(?:\$(?P<partition>[\w-]+))?"
)


@dataclass(frozen=True)
class TableId:
    project: str
    dataset: str
    name: str
    partition: str = ""

    @classmethod
    def parse(cls, text: str) -> TableId:
        if not (parts := _NAME.fullmatch(text.strip("`"))):
            cure = "Write dataset.table or project:dataset.table, in letters, digits, '_' and '-'."
            raise ConfigError(f"'{text}' is not a table name.", cure=cure)
        return cls(**parts.groupdict(""))

    @property
    def whole(self) -> TableId:
        return replace(self, partition="")

    @property
    def rejects(self) -> TableId:
        return TableId(self.project, self.dataset, f"{self.name}_rejects")

    def __str__(self) -> str:
        path = ".".join(filter(None, (self.project, self.dataset, self.name)))
        return f"{path}${self.partition}" if self.partition else path
