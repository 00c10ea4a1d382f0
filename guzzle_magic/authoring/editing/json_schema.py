"""JSON Schemas of the home's files, for editors.

Pydantic's own schemas describe values after validation. These describe what people may write, including shorthands and
parameters, so that an editor accepts whatever a run accepts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from guzzle_magic.authoring.editing.kinds import Kind
from guzzle_magic.config.imports import Import
from guzzle_magic.config.model import Model
from guzzle_magic.jobs.base import Job
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.registry import DATASTORES, FORMATS, JOB_TYPES, PluginKind

JsonSchema = dict[str, Any]
_SCALAR = ["string", "number", "boolean"]
"""Every scalar is read as text, whatever type an editor's YAML reader gives it."""
_PARAMETER = r"\$\{"


def json_schema(kind: Kind) -> JsonSchema:
    """The schema of a kind of file, covering the plugins that are installed."""
    generator = {"job": _OfJobs, "endpoint": _OfEndpoints}.get(kind.name, _AsWritten)
    schema = kind.base_model.model_json_schema(schema_generator=generator)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "title": f"guzzle {kind.noun}"}


class _AsWritten(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> JsonSchema:
        generated = super().generate_inner(schema)
        return {"type": _SCALAR} if generated == {"type": "string"} else generated

    def default_schema(self, schema: Any) -> JsonSchema:
        """A key without a value counts as absent."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        shown = {"default": default} if isinstance(default, str | int | float) and default != "" else {}
        return _or_null(inner) | shown

    def str_schema(self, schema: Any) -> JsonSchema:
        """A pattern or a length may hold only once the parameters are filled in."""
        return {"type": "string"}

    def bool_schema(self, schema: Any) -> JsonSchema:
        words = ["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0"]
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, _text_like(*map(_in_any_case, words))]}

    def int_schema(self, schema: Any) -> JsonSchema:
        return {"anyOf": [super().int_schema(schema), _text_like(r"[-+]?\d+")]}

    def float_schema(self, schema: Any) -> JsonSchema:
        return {"anyOf": [super().float_schema(schema), _text_like(r"[-+.\deE]+")]}

    def literal_schema(self, schema: Any) -> JsonSchema:
        return _one_of(schema["expected"])

    def enum_schema(self, schema: Any) -> JsonSchema:
        return _one_of([member.value for member in schema["members"]])

    def tuple_schema(self, schema: Any) -> JsonSchema:
        return super().tuple_schema(schema) if "variadic_item_index" in schema else {"type": "array"}

    def dict_schema(self, schema: Any) -> JsonSchema:
        values = self.generate_inner(schema["values_schema"]) if "values_schema" in schema else {}
        return {"type": "object", "additionalProperties": _or_null(values)}

    def function_before_schema(self, schema: Any) -> JsonSchema:
        """A field with its own validator accepts more shapes than it declares. Those are left to `validate`."""
        declared = self.generate_inner(schema["schema"])
        is_every_fields = getattr(schema["function"]["function"], "__name__", "") == "_fill_parameters"
        inner = schema["schema"]
        while "schema" in inner and inner["type"] != "model":
            inner = inner["schema"]
        if is_every_fields or inner["type"] in ("model-fields", "literal", "enum"):
            return declared
        if inner["type"] in ("int", "float"):  # Such as 5%.
            return {"anyOf": [declared, _text_like(r".*\d.*")]}
        own = "array" if inner["type"] in ("tuple", "list") else "object"
        return {"anyOf": [declared, {"not": {"type": own}}]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchema:
        return {}

    def model_schema(self, schema: Any) -> JsonSchema:
        model, section = schema["cls"], super().model_schema(schema)
        keys = section.get("properties", {})
        if "format" in keys and "format_properties" in keys:
            keys["format"] |= _or_null(_one_of(list(FORMATS.entry_points())))
            section["allOf"] = [
                {"if": _has(["format"], name), "then": {"properties": {"format_properties": _or_null(options)}}}
                for name, options in self.plugins(FORMATS).items()
            ]
        if shorthand := getattr(model, "shorthand", None):
            return {"anyOf": [section, {"allOf": [keys[shorthand], {"not": {"type": "object"}}]}]}
        return section

    def plugins(self, kind: PluginKind) -> Mapping[str, JsonSchema]:
        return {name: self.of(model) for name, model in kind.working().items()}

    def of(self, model: type[Model]) -> JsonSchema:
        model.model_rebuild()
        return self.generate_inner(TypeAdapter(model).core_schema)


class _OfEndpoints(_AsWritten):
    def model_schema(self, schema: Any) -> JsonSchema:
        if schema["cls"] is not Datastore:
            return super().model_schema(schema)
        stores = self.plugins(DATASTORES)
        return {
            "properties": {"technology": _one_of(list(stores))},
            "required": ["technology"],
            "allOf": [{"if": _has(["technology"], name), "then": store} for name, store in stores.items()],
        }


class _OfJobs(_AsWritten):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A job may import any key from another."""
        return False

    def model_schema(self, schema: Any) -> JsonSchema:
        if schema["cls"] is not Job:
            section = super().model_schema(schema)
            if issubclass(schema["cls"], Job):
                section["properties"]["import"] = self.of(Import)
            return section
        types = self.plugins(JOB_TYPES)
        named = _one_of(list(types))
        return {
            "properties": {"job": {"anyOf": [named, {"type": "object", "properties": {"type": named}}]}},
            "allOf": [
                {"if": {"anyOf": [_has(["job", "type"], name), _has(["job"], name)]}, "then": keys}
                for name, keys in types.items()
            ],
        }


def _or_null(schema: JsonSchema) -> JsonSchema:
    return {"anyOf": [schema, {"type": "null"}]}


def _one_of(values: Sequence[Any]) -> JsonSchema:
    return {"anyOf": [{"enum": list(values)}, _text_like(*(_in_any_case(str(value)) for value in values))]}


def _text_like(*patterns: str) -> JsonSchema:
    """Text that is one of the patterns, or that holds a parameter."""
    return {"type": "string", "pattern": f"^({'|'.join(patterns)})$|{_PARAMETER}"}


def _in_any_case(word: str) -> str:
    return "".join(f"[{letter.upper()}{letter.lower()}]" if letter.isalpha() else f"[{letter}]" for letter in word)


def _has(path: Sequence[str], name: str) -> JsonSchema:
    if not path:
        return {"type": "string", "pattern": f"^{_in_any_case(name)}$"}
    return {"type": "object", "required": [path[0]], "properties": {path[0]: _has(path[1:], name)}}
