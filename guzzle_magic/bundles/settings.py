"""The settings of bundle generation: targets, defaults, overrides and limits."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from guzzle_magic.bundles import yaml_files
from guzzle_magic.bundles.errors import ConfigurationError
from guzzle_magic.config.model import AnyCase, KeyPath, Model
from guzzle_magic.config.validation import explain

RESOURCE_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
VARIABLE_NAME = re.compile(r"[A-Za-z](?:[-_]*[A-Za-z0-9])*")

M = TypeVar("M", bound=Model)


def _host(text: str) -> str:
    if not re.fullmatch(r"(https?://)?[^\s/]+(/\S*)?", text.strip()):
        raise ValueError(f"'{text}' is not a workspace's address, such as https://dbc-1234.cloud.databricks.com.")
    return text.strip()


class Permission(Model):
    level: Annotated[Literal["CAN_VIEW", "CAN_RUN", "CAN_MANAGE"], BeforeValidator(lambda text: str(text).upper())]
    user_name: str | None = None
    group_name: str | None = None
    service_principal_name: str | None = None

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.user_name) + bool(self.group_name) + bool(self.service_principal_name) != 1:
            yield (), "Give one of `user_name`, `group_name` and `service_principal_name`."


class BundleTarget(Model):
    """Where a bundle is published."""

    workspace_host: Annotated[str, AfterValidator(_host)]
    root_path: str | None = None
    mode: Annotated[Literal["development", "production"] | None, AnyCase] = None
    run_as: str | None = Field(None, description="A user's address or a service principal's application id.")
    permissions: tuple[Permission, ...] = Field((), description="Who may use the jobs, the pipelines and the files.")


class IngestionTarget(BundleTarget):
    catalogs: dict[str, str] = Field({}, description="A catalog of the table list, and its name in this target.")
    connections: dict[str, str] = Field({}, description="A connection of the table list, and its name in this target.")
    variables: dict[str, str] = Field({}, description="Values for ${var.NAME} in cells.")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        for name, value in self.variables.items():
            if not VARIABLE_NAME.fullmatch(name):
                yield ("variables", name), "A variable's name is made of letters, digits, _ and -."
            if "${var." in value:
                yield ("variables", name), "A variable cannot refer to another."


class BundleSettings(Model):
    targets: dict[str, IngestionTarget] = {}
    default_values: dict[str, Any] = {}
    override_input_config: dict[str, Any] = {}
    max_tables_per_pipeline: int = Field(250, ge=1)
    max_tables_per_gateway: int = Field(250, ge=1)
    key_scheme: Annotated[Literal["A", "B"] | None, BeforeValidator(lambda text: str(text).upper())] = None
    encoding: str = "utf-8"
    sheet: str | None = None


def read_settings_file(path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    file = Path(path).expanduser()
    if file.suffix.lower() in (".yml", ".yaml"):
        return yaml_files.load(file)
    return parse_json_object(yaml_files.read_text(file), path)


def parse_json_object(text: str, origin: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"This is not valid JSON: {error}.", where=origin) from error
    if not isinstance(value, dict):
        raise ConfigurationError('Expected a JSON object, such as {"key": "value"}.', where=origin)
    return value


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def checked_settings(model: type[M], values: Mapping[str, Any]) -> M:
    """Settings that have at least one target."""
    if not values.get("targets"):
        raise ConfigurationError(
            "There are no targets.",
            cure="""Add --targets '{"dev": {"workspace_host": "https://..."}}', or `targets` in a --settings file.""",
        )
    try:
        return model.model_validate(given(**values))
    except pydantic.ValidationError as error:
        problems = (f"{'.'.join(map(str, key))}: {message}" for key, message in explain(error.errors()))
        raise ConfigurationError("\n".join(problems), where="settings") from error
