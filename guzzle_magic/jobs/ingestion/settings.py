"""The model of an ingestion job's file."""

from __future__ import annotations

import codecs
import glob
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.documents import Template
from guzzle_magic.config.model import AnyCase, EndpointName, KeyPath, ListOrMap, Model, PathText, Sql
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.ingest.file_tracking import OnChangedFile, OnDuplicateFile
from guzzle_magic.ingest.schema_section import RowSettings, SchemaSection
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.ingestion.watermark_section import IncrementalLoad
from guzzle_magic.jobs.tabular import RelationProperties
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.reject_section import RejectSection
from guzzle_magic.loading.sections import FormatName, FormatOptions, TargetSection
from guzzle_magic.plugins.formats import column_key, format_of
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
    _part_varies: bool = PrivateAttr(default=False)

    asks: ClassVar = {
        "source_file_pattern": Ask("Files", only="files", picks="file"),
        "format": Ask(only="files service"),
        "format_properties": Ask("How to read it", only="files service"),
        "query": Ask("Or a query", only="tables", language="sql"),
        "charset": rare("Encoding", only="files service"),
        "partial_load": rare("Go on after a bad file", only="files"),
        "processed_file_path": rare("Archive loaded files in", only="files"),
        "control_file": rare(only="files"),
    }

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
        if isinstance(data, dict) and isinstance(options := data.get("format_properties"), dict):
            templates = {key: text for key, text in options.items() if isinstance(text, Template) and "${" in text}
            format_ = properties.format_properties
            properties._part_varies = format_.model_copy(update=templates).part != format_.part
        return properties

    @property
    def part_varies(self) -> bool:
        """Whether a parameter picks the sheet or element that is read."""
        return self._part_varies

    def picked_by(self, *, ignoring_date: bool) -> str:
        """A digest of the parameter values that pick the files and their sheet, or "" if there are none."""
        values = [value for text, value in self._parameters.items() if not (ignoring_date and "business_date" in text)]
        values += [self.format_properties.part] if self._part_varies else []
        return digest(values) if values else ""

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

    asks: ClassVar = {
        "endpoint": Ask("Read from"),
        "properties": Ask(),
        "incremental_load": Ask("Only new rows", only="tables service"),
        "on_changed_file": Ask(
            "If a loaded file changes",
            only="files",
            choices={
                "append": "Load it as a new delivery",
                "grow": "Load its new lines",
                "replace": "Replace its rows",
            },
        ),
        "on_duplicate_file": rare("If a file comes twice", only="files"),
        "on_missing": rare("If no file has come", only="files"),
        "wait_minutes": Ask("Minutes to wait", only="waits"),
        "column_mapping": rare("Rename columns", only="files service"),
    }

    @classmethod
    def traits(cls, draft: dict[str, Any]) -> set[str]:
        return {"waits"} if str(draft.get("on_missing")).lower() == "wait" else set()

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


class IngestionSettings(Job):
    """The sections of an ingestion job. The code that runs the job reads them from here."""

    source: IngestionSource = Field(description="What to read.")
    schema_: SchemaSection = Field(SchemaSection.model_construct(), alias="schema", description="The rows' rules.")
    target: TargetSection = Field(description="What to write.")
    reject: RejectSection | None = Field(None, description="Without it, one invalid row fails the job.")

    asks: ClassVar = {"schema": Ask("Columns"), "reject": Ask("Invalid rows")}

    @field_validator("reject", mode="before")
    @classmethod
    def _at_the_target(cls, reject: Any, info: ValidationInfo) -> Any:
        """Defaults the rejects' endpoint to the target's, since their SQL is rendered in that endpoint's dialect."""
        has_target = isinstance(reject, dict) and "target" in info.data
        return {"endpoint": info.data["target"].endpoint, **reject} if has_target else reject

    @cached_property
    def full_target(self) -> TargetSection:
        """The target, with what the schema section says about it."""
        target, columns = self.target, self.schema_.columns
        partitions = tuple(column.name for column in columns if column.partition_column)
        keys = tuple(column.name for column in columns if column.primary_key and column.primary_key.value)
        described = {column.name: column.description for column in columns if column.description}
        return target.model_copy(
            update={
                "partition_columns": target.partition_columns or partitions,
                "primary_key_columns": target.primary_key_columns or keys,
                "column_descriptions": described | target.column_descriptions,
                "incremental": True if self.source.incremental_load else target.incremental,
            }
        )

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        target, increments = self.full_target, self.source.incremental_load
        yield from ((("target", *key), message) for key, message in target.operation_mistakes())
        if increments and self.target.incremental is False and target.operation.is_merge:
            yield ("target", "incremental"), "The source holds only new rows, so the others would count as deleted."
        if increments and increments.lookback and not target.operation.needs_keys:
            yield ("source", "incremental_load", "lookback"), "Rows are read again, so this needs a merge by key."
        if target.properties.path is not None:
            if increments:
                yield ("source", "incremental_load"), "A watermark belongs to a table, and the target is a file."
            if self.reject and not self.reject.properties.table and self.reject.properties.path is None:
                yield (
                    ("reject",),
                    "The target is a file, so give the rejects a `properties.path`, or a `properties.table`.",
                )
        if self.reject and (kept := self.reject.properties).path is not None:
            if kept.table:
                yield ("reject", "properties", "path"), "Give either a `table`, or a `path` for files."
            if not kept.format_properties.file_ending:
                yield ("reject", "properties", "format"), f"Files of the format {kept.format} cannot be written."
        if increments and self.source.properties.uri is not None and not target.primary_key_columns:
            yield ("source", "incremental_load"), "To know a service's records again, this needs primary_key_columns."
        if target.properties.preserve_hierarchy and not self.source.properties.source_file_pattern:
            yield ("target", "properties", "preserve_hierarchy"), "This needs a source_file_pattern."

    def questions(self) -> Iterator[tuple[KeyPath, str]]:
        source = self.source
        is_overwritten = source.properties.has_fixed_name and source.properties.processed_file_path is None
        if is_overwritten and self.target.only_adds and source.on_changed_file is None:
            yield ("source", "on_changed_file"), f"The pattern is one file. What if it changes? Set this to {CHOICES}."

    @property
    def row_settings(self) -> RowSettings:
        return RowSettings(self.schema_, self.source.properties.format_properties, self.full_target)

    @property
    def reads_new_lines(self) -> bool:
        """Whether a grown file loads only its new lines. Any operation but a plain append needs all its rows."""
        return self.source.on_changed_file == "grow" and self.target.only_adds

    def untransformed(self, columns: Iterable[str]) -> set[str]:
        """The `column_key`s of the columns that have no transform, and so can be compared with stored rows."""
        made = {column_key(column.name) for column in self.schema_.columns if column.transform_sql}
        return set(map(column_key, columns)) - made

    def awaits_file_of(self, context: RunContext) -> bool:
        """Whether the run has a business date and the file a fixed name, so that it may still be an earlier date's."""
        return context.has_explicit_date and self.source.properties.has_fixed_name
