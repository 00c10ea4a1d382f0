"""Reads a Pydantic model as the keys that a form shows, each with its kind of field."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from guzzle_magic.config.model import IGNORED, Sql
from guzzle_magic.config.secret_fields import SecretExcept, declared, is_secret_key

Kind = Literal[
    "text", "code", "script", "secret", "flag", "choice", "names", "pairs", "section", "list", "map", "other"
]
_SQL_MARK = get_args(Sql)[1]
_SCRIPT_KEYS = ("script", "body", "query", "text")
_LABELS = {"conf": "Configuration", "dir": "Folder", "input_config": "Table list"}
_CAPITALS = {"sql": "SQL", "url": "URL", "id": "ID", "uri": "URI", "http": "HTTP", "yaml": "YAML"}


@dataclass(frozen=True)
class FieldType:
    kind: Kind
    choices: tuple[str, ...] = ()
    model: type[BaseModel] | None = None
    item: FieldType | None = None
    """What a list or map holds."""
    secret_entries: SecretExcept | None = None

    @property
    def is_compound(self) -> bool:
        return self.kind in ("section", "list", "map")


@dataclass(frozen=True)
class Key:
    name: str
    shape: FieldType
    hint: str = ""
    is_required: bool = False
    default: Any = None
    is_ignored: bool = False
    """Whether setting it changes nothing."""

    @property
    def label(self) -> str:
        words = " ".join(_CAPITALS.get(word, word) for word in self.name.split("_"))
        return _LABELS.get(self.name, words[:1].upper() + words[1:])


@cache
def keys_of(model: type[BaseModel]) -> tuple[Key, ...]:
    return tuple(_key(field.alias or name, field) for name, field in model.model_fields.items())


def keys_for(model: type[BaseModel], values: dict[str, Any]) -> tuple[Key, ...]:
    """The keys with the defaults that these values imply, such as the format json for a `uri`."""
    implied = values
    for validator in model.__pydantic_decorators__.model_validators.values():
        if validator.info.mode == "before":
            implied = validator.func(implied)
    added = implied.keys() - values.keys()
    return tuple(replace(key, default=implied[key.name]) if key.name in added else key for key in keys_of(model))


def shorthand_of(model: type[BaseModel] | None) -> str | None:
    return getattr(model, "shorthand", None)


def _key(name: str, field: FieldInfo) -> Key:
    shape = field_type_of(field.annotation, field.metadata)
    secrecy = declared(field.annotation, field.metadata)
    if shape.kind == "text" and (secrecy.is_secret or is_secret_key(name)):
        shape = FieldType("secret")
    elif secrecy.entries:
        shape = replace(shape, secret_entries=secrecy.entries)
    elif shape.kind == "text" and name in _SCRIPT_KEYS:
        shape = FieldType("script")
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    default = default.value if isinstance(default, Enum) else default
    is_ignored = name == "version" or field.json_schema_extra == IGNORED
    return Key(name, shape, field.description or "", field.is_required(), default, is_ignored)


def field_type_of(annotation: Any, marks: Sequence[Any] = ()) -> FieldType:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return field_type_of(parts[0], [*marks, *parts[1:]])
    if origin in (Union, types.UnionType):
        shapes = {field_type_of(part, marks) for part in parts if part is not types.NoneType}
        if len(shapes) == 1:
            return shapes.pop()
        return FieldType("other" if any(shape.is_compound or shape.kind == "names" for shape in shapes) else "text")
    if origin is Literal:
        return FieldType("choice", tuple(map(str, parts)))
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return FieldType("map", item=field_type_of(parts[1]))
    if origin is not None:
        item = field_type_of(parts[0])
        return FieldType("names", item.choices) if item.kind in ("text", "choice") else FieldType("list", item=item)
    return _shape_of_class(annotation, marks)


def _shape_of_class(cls: Any, marks: Sequence[Any]) -> FieldType:
    if cls is Any or not isinstance(cls, type) or cls in (dict, list, tuple, object):
        return FieldType("other")
    if issubclass(cls, BaseModel):
        return FieldType("section", model=cls)
    if issubclass(cls, Enum):
        return FieldType("choice", tuple(str(member.value) for member in cls))
    return FieldType("flag" if cls is bool else "code" if _SQL_MARK in marks else "text")
