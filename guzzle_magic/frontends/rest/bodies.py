"""Request bodies. Commands take text, so JSON's numbers and booleans become what a user would have typed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema

from guzzle_magic.commands.parser import PARAMETER_NAME
from guzzle_magic.errors import UsageError

MOST_BYTES = 1_000_000
MOST_PARAMETERS = 1000


def as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError("This takes one value, not a list or an object.")
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    if text and ("\0" in text or text.encode(errors="ignore").decode() != text):
        raise ValueError("This holds a NUL or half a character.")
    return text


def _required(text: str | None) -> str:
    if text is None:
        raise ValueError("This key is required.")
    return text


Value = Annotated[
    str | None, PlainValidator(as_text), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
]
Name = Annotated[Value, AfterValidator(_required), WithJsonSchema({"type": "string"})]
Names = Annotated[list[Name], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""One value stands for a list of one."""
Values = dict[str, Value] | None


class Flat(BaseModel):
    """Any further key is a parameter."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value]

    parameters: Values = Field(None, description="The same as further keys.")

    def given(self, *further: Mapping[str, str | None] | None) -> dict[str, str]:
        return merged(self.model_extra, self.parameters, *further)


def merged(*parts: Mapping[str, str | None] | None) -> dict[str, str]:
    """A null counts as not given."""
    values: dict[str, str] = {}
    for name, value in (item for part in parts if part for item in part.items()):
        if len(name) > 200 or not PARAMETER_NAME.fullmatch(name):
            raise UsageError(f"{name[:200]!r} cannot be a parameter's name.", cure="Use letters, digits, _ . and -.")
        if value is not None and values.setdefault(name, value) != value:
            raise UsageError(f"{name} is given twice.", cure="Keep one.")
    if len(values) > MOST_PARAMETERS:
        raise UsageError(f"A call takes up to {MOST_PARAMETERS:,} parameters.")
    return values
