"""The `source` section of an ingestion job."""

from __future__ import annotations

import codecs
import glob
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from guzzle_magic.config.documents import Template
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, ListOrMap, Model, PathText, Sql
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.ingest.file_tracking import OnChangedFile, OnDuplicateFile
from guzzle_magic.jobs.ingestion.watermark_section import IncrementalLoad
from guzzle_magic.jobs.tabular import RelationProperties
from guzzle_magic.loading.sections import FormatName, FormatOptions
from guzzle_magic.plugins.formats import format_of
from guzzle_magic.plugins.web import WebRequest
from guzzle_magic.repository.digests import digest

CHOICES = (
    "append if each version is a new delivery, grow if it is a log or a cumulative export,"
    " or replace if it is a correction"
)


def _known_charset(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise ValueError(f"'{name}' is not a known charset. Examples: UTF-8, UTF-16, windows-1252.") from error
    return codecs.lookup(name).name


class ControlFile(Model):
    shorthand = "extension"

    extension: str = Field(
        min_length=1, description="stock.csv pairs with stock.ctl, which holds a count or a checksum."
    )
    path: PathText | None = Field(None, description="Their folder below the endpoint. By default, the data file's.")

    @property
    def ending(self) -> str:
        return f".{self.extension.lstrip('.')}"


class SourceProperties(WebRequest, RelationProperties):
    query: Sql | None = Field(None, description="A query, in place of `table`.")
    source_file_pattern: PathText | None = Field(None, description="A glob below the endpoint; `**` recurses.")
    format: FormatName = Field(
        "delimited", description="By default, what the pattern's ending names. For a web service, json."
    )
    charset: Annotated[str, AfterValidator(_known_charset)] = Field("utf-8", description="The files' encoding.")
    format_properties: FormatOptions = Field({}, validate_default=True, description="The format's options.")
    partial_load: bool = Field(False, description="When some files fail, load the others.")
    control_file: ControlFile | None = Field(None, description="Check each file's number of records, or checksum.")
    processed_file_path: PathText | None = Field(
        None, description="Move files to processed, partial or rejected in this folder below the endpoint."
    )

    _parameters: dict[str, str] = PrivateAttr(default_factory=dict)
    """The references in the pattern, with their values."""

    @model_validator(mode="before")
    @classmethod
    def _format_by_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        named = "json" if "uri" in data else format_of(str(data.get("source_file_pattern")))
        return {"format": named, **data} if named else data

    @model_validator(mode="wrap")
    @classmethod
    def _keep_parameters_of_pattern(cls, data: Any, build: Callable[[Any], Self], info: ValidationInfo) -> Self:
        properties = build(data)
        if isinstance(data, dict) and isinstance(pattern := data.get("source_file_pattern"), Template):
            parameters = info.context and info.context.parameters
            found = (reference[0] for reference in REFERENCE.finditer(pattern) if reference[1] is not None)
            properties._parameters = {text: parameters.substitute(text) if parameters else "" for text in found}
        return properties

    @property
    def picked_by(self) -> str | None:
        """Stands for the values that parameters gave the pattern."""
        return digest(list(self._parameters.values())) if self._parameters else None

    @property
    def has_fixed_name(self) -> bool:
        """Whether each date's file has to come under the same name."""
        name = REFERENCE.sub("", self.source_file_pattern or "*")
        return not glob.has_magic(name) and not any("business_date" in text for text in self._parameters)

    def own_query(self) -> tuple[str, str | None]:
        return "query", self.query

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        yield from super().mistakes()
        if bool(self.source_file_pattern) + bool(self.table or self.query) + (self.uri is not None) != 1:
            yield (), "Give either a `source_file_pattern`, or a `table` or `query`, or a `uri`."
        for key in ("control_file", "processed_file_path"):
            if getattr(self, key) is not None and not self.source_file_pattern:
                yield (key,), "This needs a source_file_pattern."
        if self.filter and not (self.table or self.query):
            yield ("filter",), "To filter the rows of files, use schema.filter_sql."


class IngestionSource(Model):
    endpoint: EndpointName = Field(description="Where the rows come from.")
    properties: SourceProperties = Field(description="The files, table, query or call.")
    incremental_load: IncrementalLoad | None = Field(
        None, description="Read only the new rows of a table, query or service."
    )
    column_mapping: Annotated[dict[str, str], ListOrMap] = Field(
        {}, description="New names for a file's columns or nested values, as in `customer.name: customer_name`."
    )
    on_missing: Annotated[Literal["fail", "skip", "wait"], AnyCase] = Field(
        "fail", description="What to do when no file matches."
    )
    wait_minutes: float = Field(60, ge=0, description="How long `on_missing: wait` waits before it fails.")
    on_changed_file: Annotated[OnChangedFile, AnyCase] | None = Field(
        None,
        description="A loaded file with other bytes is a new delivery (append), a log or cumulative export (grow),"
        " or a correction (replace). By default, the job fails.",
    )
    on_duplicate_file: Annotated[OnDuplicateFile, AnyCase] | None = Field(
        None, description="What to do with a loaded file's bytes under a new name. By default, they are held back."
    )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        is_table = bool(self.properties.table or self.properties.query)
        if self.incremental_load and self.properties.source_file_pattern:
            yield ("incremental_load",), "This is not for files. Those that are loaded are skipped anyway."
        if self.incremental_load and self.incremental_load.filter and not is_table:
            yield ("incremental_load", "filter"), "For a service, put @1 into one of properties.parameters."
        if self.on_changed_file == "grow" and self.properties.control_file:
            yield ("on_changed_file",), "A control_file describes a whole file, and `grow` reads only its new lines."
        if self.column_mapping and is_table:
            yield ("column_mapping",), "This is for files and web services. Rename a table's columns in a `query`."
