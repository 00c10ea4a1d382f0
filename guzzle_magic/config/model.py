"""The base of every configuration model: strict keys, with parameters filled in as it is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.documents import Template
from guzzle_magic.config.parameters import Parameters
from guzzle_magic.config.rendering import (
    Dialect,
    EndpointTemplate,
    Renderer,
    render_path,
    render_sql,
    render_text,
    render_url,
)
from guzzle_magic.config.secret_fields import conceal_url_secrets
from guzzle_magic.errors import GuzzleError

KeyPath = tuple[str | int, ...]
IGNORED: dict[str, Any] = {"x-ignored": True}


@dataclass(frozen=True)
class ReadContext:
    """What a model needs to resolve paths, parameters and endpoints. Empty when a file is checked on its own."""

    root: Path | None = None
    parameters: Parameters | None = None
    check_endpoint: Callable[[str], object] | None = None
    dialect_of: Callable[[str], Dialect] | None = None


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for an unknown key's value, to carry the known keys to the error message."""

    known: Sequence[str]
    belongs_under: str | None = None


class Mistakes(ValueError):
    """Raised by a validator, with the path of each wrong key inside its section."""

    def __init__(self, found: Sequence[tuple[KeyPath, str]]) -> None:
        self.found = found


@dataclass(frozen=True)
class _RenderedBy:
    renderer: Renderer


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, defer_build=True, arbitrary_types_allowed=True
    )
    shorthand: ClassVar[str | None] = None
    """The key that a lone scalar stands for."""
    endpoint_sql_key: ClassVar[str] = "properties"
    """The key below which SQL is in the dialect of this section's `endpoint`."""
    asks: ClassVar[Mapping[str, Ask]] = {}
    """How a form asks for keys, in order. Where a class has this, its other keys wait among the further options."""

    @classmethod
    def traits(cls, draft: dict[str, Any]) -> set[str]:
        """What a section that is being edited is like, in the words that `asks` use. The draft may be invalid."""
        return set()

    @classmethod
    def after_change(cls, key: str, draft: dict[str, Any]) -> dict[str, Any]:
        """The section, with whatever follows from the key that was just changed in a form."""
        return draft

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        """Rules that span keys. Each mistake comes with the path of the key to blame."""
        return iter(())

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {cls.shorthand: data} if cls.shorthand and not isinstance(data, cls) else data
        if cls.model_config["extra"] != "forbid" or not (unknown := data.keys() - _accepted_keys(cls)):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return data | {key: UnknownKey(known, _section_with(cls, key)) for key in unknown}

    @field_validator("*", mode="before")
    @classmethod
    def _fill_parameters(cls, value: Any, info: ValidationInfo) -> Any:
        reading = info.context or ReadContext()
        parameters, dialect_of = reading.parameters, reading.dialect_of
        if dialect_of and info.field_name == cls.endpoint_sql_key and info.data.get("endpoint"):
            value = _in_dialect(value, lambda: checked(dialect_of)(info.data["endpoint"]))
        renderer = _renderer_of(cls, info.field_name)
        return _render(value, renderer, parameters) if parameters and renderer else value

    @model_validator(mode="after")
    def _report_mistakes(self) -> Any:
        if found := list(self.mistakes()):
            raise Mistakes(found)
        return self


def ignored(default: Any, why: str = "", **options: Any) -> Any:
    """A field that Guzzle's files may set, and that changes nothing here. Forms leave it out."""
    description = f"Accepted for Guzzle's sake: {why}" if why else "Accepted for Guzzle's sake, and ignored."
    return Field(default, description=description, json_schema_extra=IGNORED, **options)


def nested_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from nested_types(argument)


@cache
def _accepted_keys(model: type[Model]) -> set[str]:
    return {key for name, field in model.model_fields.items() for key in (name, field.alias or name)}


def _section_with(model: type[Model], key: str) -> str | None:
    """The one section of the model that has this key. A list of sections does not count."""
    sections = {
        field.alias or name
        for name, field in model.model_fields.items()
        if get_origin(field.annotation) is not tuple
        for part in nested_types(field.annotation)
        if isinstance(part, type) and issubclass(part, Model) and key in part.model_fields
    }
    return sections.pop() if len(sections) == 1 else None


@cache
def _renderer_of(model: type[Model], name: str) -> Renderer | None:
    field = model.model_fields[name]
    parts = [*field.metadata, *nested_types(field.annotation)]
    if any(part is Template or (isinstance(part, type) and issubclass(part, Model)) for part in parts):
        return None  # Rendered later, or by the nested model, which knows what its text is.
    return next((part.renderer for part in parts if isinstance(part, _RenderedBy)), render_text)


def holds_sql(model: type[Model], field: str) -> bool:
    return _renderer_of(model, field) is render_sql


def _render(value: Any, renderer: Renderer, parameters: Parameters) -> Any:
    if isinstance(value, list):
        return [_render(item, renderer, parameters) for item in value]
    if isinstance(value, dict):
        return {key: _render(item, renderer, parameters) for key, item in value.items()}
    value = checked(renderer)(value, parameters) if isinstance(value, Template) else value
    if isinstance(value, str) and "://" in value and renderer is not render_sql:
        conceal_url_secrets(value)
    return value


def _in_dialect(value: Any, dialect: Callable[[], Dialect]) -> Any:
    if isinstance(value, list):
        return [_in_dialect(item, dialect) for item in value]
    if isinstance(value, dict):
        return {key: _in_dialect(item, dialect) for key, item in value.items()}
    if isinstance(value, Template):
        value = EndpointTemplate(value)
        value.dialect = dialect()
    return value


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapts a function that raises our errors to a validator, so that the error gets its line."""

    def validate(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except GuzzleError as error:
            raise ValueError(str(error)) from error

    return validate


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_map(value: Any) -> Any:
    is_list_of_maps = isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
    return {key: item for entry in value for key, item in entry.items()} if is_list_of_maps else value


def _lower_case(value: Any) -> Any:
    return value.lower() if type(value) is str else value


def _known_endpoint(name: str, info: ValidationInfo) -> str:
    if info.context and info.context.check_endpoint and "${" not in name:
        checked(info.context.check_endpoint)(name)
    return name


def _from_home(path: str, info: ValidationInfo) -> str:
    if "://" in path or not (info.context and info.context.root):
        return path
    return str(info.context.root / Path(path).expanduser())


OneOrMany = BeforeValidator(_as_list)
ListOrMap = BeforeValidator(_as_map)
AnyCase = BeforeValidator(_lower_case)

Names = Annotated[tuple[str, ...], OneOrMany]
Sql = Annotated[str, _RenderedBy(render_sql)]
Script = Annotated[tuple[Sql, ...], OneOrMany]
PathText = Annotated[str, _RenderedBy(render_path)]
UrlText = Annotated[str, _RenderedBy(render_url)]
HomePath = Annotated[PathText, AfterValidator(_from_home)]
EndpointName = Annotated[str, AfterValidator(_known_endpoint)]
