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

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import IGNORED, Model, Sql
from guzzle_magic.config.secret_fields import SecretExcept, declared, is_secret_key

Kind = Literal[
    "text", "code", "script", "secret", "flag", "choice", "names", "pairs", "section", "list", "map", "other"
]
_PLAINLY = Ask()
_SQL_MARK = get_args(Sql)[1]
_SCRIPT_KEYS = ("script", "body", "query", "text")
_LABELS = {"conf": "Configuration", "dir": "Folder"}
_CAPITALS = {"sql": "SQL", "url": "URL", "id": "ID", "uri": "URI", "http": "HTTP", "yaml": "YAML"}


@dataclass(frozen=True)
class FieldType:
    kind: Kind
    choices: tuple[str, ...] = ()
    model: type[Model] | None = None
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
    ask: Ask = _PLAINLY
    is_declared: bool = False
    """Whether its model says how to ask for it."""

    @property
    def label(self) -> str:
        words = " ".join(_CAPITALS.get(word, word) for word in self.name.split("_"))
        return self.ask.label or _LABELS.get(self.name, words[:1].upper() + words[1:])


@cache
def keys_of(model: type[Model]) -> tuple[Key, ...]:
    keys = ((name, _key(field.alias or name, field)) for name, field in model.model_fields.items())
    return tuple(_with_ask(key, model, name) for name, key in keys)


def _with_ask(key: Key, model: type[Model], attribute: str) -> Key:
    """The nearest class that asks for the key, or that defines it, decides."""
    for base in model.__mro__:
        asks = vars(base).get("asks") or {}
        if key.name in asks or (attribute in vars(base).get("__annotations__", ()) and asks):
            return replace(key, ask=asks.get(key.name, rare()), is_declared=True)
    return key


def in_asking_order(model: type[Model], keys: Sequence[Key]) -> list[Key]:
    """Keys that no class asks for come last."""
    asked = [name for base in model.__mro__ for name in vars(base).get("asks", ())]
    return sorted(keys, key=lambda key: asked.index(key.name) if key.name in asked else len(asked))


def keys_for(model: type[Model], values: dict[str, Any]) -> tuple[Key, ...]:
    """The keys with the defaults that these values imply, such as the format json for a `uri`."""
    implied = values
    for validator in model.__pydantic_decorators__.model_validators.values():
        if validator.info.mode == "before":
            implied = validator.func(implied)
    added = implied.keys() - values.keys()
    return tuple(replace(key, default=implied[key.name]) if key.name in added else key for key in keys_of(model))


def shorthand_of(model: type[Model] | None) -> str | None:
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
        return FieldType("section", model=cls) if issubclass(cls, Model) else FieldType("other")
    if issubclass(cls, Enum):
        return FieldType("choice", tuple(str(member.value) for member in cls))
    return FieldType("flag" if cls is bool else "code" if _SQL_MARK in marks else "text")
