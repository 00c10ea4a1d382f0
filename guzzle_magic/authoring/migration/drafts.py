"""A file that is being migrated, and the edits that any kind of file may need."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from guzzle_magic.config.documents import changing_texts
from guzzle_magic.config.model import KeyPath, Model, ReadContext, UnknownKey
from guzzle_magic.config.secret_fields import SecretSearch

GUZZLE_ENCRYPTED = "{ENC}"
_TAKEN_OUT = "\0"


@dataclass
class MigratedFile:
    name: str
    values: dict[str, Any]
    changes: list[str] = field(default_factory=list)
    """How the file, or what it does, differs from before."""
    obstacles: list[str] = field(default_factory=list)
    """Why it does not work here."""

    @classmethod
    def of(cls, name: str, document: dict[str, Any]) -> MigratedFile:
        return cls(name, json.loads(json.dumps(document)))

    def section(self, *path: str | int) -> Any:
        return section_of(self.values, *path)

    def put(self, path: KeyPath, value: str) -> None:
        section: Any = self.values
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = value

    def unknown_keys(self, model: type[Model]) -> Iterator[KeyPath]:
        try:
            model.model_validate(self.values, context=ReadContext())
        except ValidationError as error:
            paths = (detail["loc"] for detail in error.errors() if isinstance(detail["input"], UnknownKey))
            yield from (path for path in paths if path[-1] in self.section(*path[:-1]))

    def leave_out(self, paths: list[KeyPath], reason: str) -> None:
        for path in paths:
            del self.section(*path[:-1])[path[-1]]
        if paths:
            self.changes.append(f"Left out {', '.join('.'.join(map(str, path)) for path in paths)}: {reason}.")

    def refer_to_secrets(self, section: dict[str, Any], keys: list[str], search: SecretSearch) -> None:
        """Passwords that are written out, or that only Guzzle can decrypt, become environment variables."""
        variables: list[str] = []

        def reference(key: str) -> str:
            name = re.sub(r"\W", "_", f"{self.name}_{key}", flags=re.ASCII).upper()
            variables.append(f"{name}_{len(variables) + 1}" if name in variables else name)
            return f"${{env:{variables[-1]}}}"

        def referring(key: str, text: str) -> str:
            if text.startswith((GUZZLE_ENCRYPTED, _TAKEN_OUT)):
                return reference(key)
            return re.sub(_TAKEN_OUT, lambda _: reference("password"), text)

        values = search.replacing({key: section[key] for key in keys if key in section}, lambda _: _TAKEN_OUT)
        section |= changing_texts(values, referring)
        if variables:
            self.changes.append(f"Secrets were not copied. Set {', '.join(variables)}.")


def section_of(values: Any, *path: str | int) -> Any:
    """The section or list at the path. Empty where there is none."""
    for step in path:
        is_there = step in (values if isinstance(values, dict) else range(len(values)))
        values = values[step] if is_there and isinstance(values[step], dict | list) else {}
    return values
