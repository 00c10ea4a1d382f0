"""The `target` section of a job."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from guzzle_magic.config.asks import Ask, rare
from guzzle_magic.config.model import (
    AnyCase,
    EndpointName,
    KeyPath,
    Model,
    Names,
    PathText,
    Script,
    Sql,
    checked,
    ignored,
)
from guzzle_magic.loading.additional_columns import HISTORY_COLUMNS, AdditionalColumn, Framework
from guzzle_magic.plugins.formats import Format, format_of
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.secret_masking import redact
from guzzle_magic.sql.parsing import parse_type
from guzzle_magic.sql.quoting import name_parts, table_text, with_suffix


def _once_resolved(check: Any) -> AfterValidator:
    def validate(text: str) -> str:
        if "${" not in text:
            checked(check)(text)
        return text

    return AfterValidator(validate)


def _in_spark_sql(table: str) -> str:
    """Quotes names such as `Order Lines` and `[dbo].[orders]` for Spark. A valid Spark name stays as it is."""
    if "${" in table or re.fullmatch(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}", table):
        return table
    return table_text(checked(name_parts)(table))


def _known_format(name: str) -> str:
    checked(FORMATS.load)(name)
    return name


FormatName = Annotated[str, AnyCase, AfterValidator(_known_format)]
TypeName = Annotated[str, _once_resolved(parse_type)]
TableText = Annotated[str, AfterValidator(_in_spark_sql)]


def _format_options(properties: Any, info: ValidationInfo) -> Any:
    if "format" not in info.data:
        return None  # The format's own error says enough.
    return FORMATS.load(info.data["format"]).model_validate(properties, context=info.context)


FormatOptions = SerializeAsAny[Annotated[Format, PlainValidator(_format_options)]]
"""The `format_properties` of the `format` that is named before them."""


class Operation(StrEnum):
    APPEND = "append"
    OVERWRITE = "overwrite"
    MERGE = "merge"
    UPDATE_ONLY = "update_only"
    DELETE = "delete"
    SCD2 = "effective_date_merge"
    VIEW = "view"

    @property
    def needs_keys(self) -> bool:
        return self not in (Operation.APPEND, Operation.OVERWRITE, Operation.VIEW)

    @property
    def is_merge(self) -> bool:
        return self in (Operation.MERGE, Operation.SCD2)


_MERGES = {Operation.MERGE, Operation.SCD2}
_OPERATIONS_OF = {
    None: set(Operation) - {Operation.DELETE},
    Framework.CREATED: {Operation.APPEND, Operation.OVERWRITE, *_MERGES},
    Framework.REFRESHED: set(Operation),
    Framework.CURRENT: set(Operation),
    Framework.START: {Operation.SCD2},
    Framework.END: {Operation.SCD2},
    Framework.SEQUENCE: _MERGES,
    Framework.VERSION: {Operation.SCD2},
}


_OPERATION_LABELS: dict[str, str] = {
    Operation.APPEND: "Append",
    Operation.OVERWRITE: "Overwrite",
    Operation.MERGE: "Merge by key",
    Operation.UPDATE_ONLY: "Update by key",
    Operation.DELETE: "Delete by key",
    Operation.SCD2: "Keep a history",
    Operation.VIEW: "View of a query",
}
_ONLY_READ = ("zip", "bz2", "lz4", "xls", "xlsb", "xlsm", "ods")


class PartitionValue(Model):
    name: str = Field(description="The column.")
    value: str | None = Field(None, description="Its value in the rows to replace.")
    data_type: TypeName | None = Field(None, description="Its type, where the source lacks the column.")

    asks: ClassVar = {
        "name": Ask("Column", picks="column"),
        "value": Ask(),
        "data_type": Ask("Type", picks="type"),
    }


class TableProperties(Model):
    pre_sql: Script = Field((), description="Statements to run first.")
    post_sql: Script = Field((), description="Statements to run after the commit.")
    table_dependency: Names = Field((), description="Further tables that the job depends on.")

    asks: ClassVar = {
        "pre_sql": rare("SQL to run before", only="tables"),
        "post_sql": rare("SQL to run after", only="tables"),
        "table_dependency": rare("Also depends on", only="tables", picks="table"),
    }


class WarehouseTuning(Model):
    max_str_length: int | None = ignored(None)
    write_semantics: str | None = ignored(None)


class TargetProperties(TableProperties):
    table: TableText = Field("", description="The table to write.")
    path: PathText | None = Field(None, description="In place of `table`: a file, or a folder, below the endpoint.")
    format: FormatName = Field("delimited", description="The files' format. By default, what the path's ending says.")
    preserve_hierarchy: bool = Field(False, description="Write a file for each source file, in the same folders.")
    history_columns: Names = Field((), description="Changes that start a new version. By default, any.")
    version_gap: Annotated[Literal["microsecond", "second"], AnyCase] = Field(
        "microsecond", description="How long before the next version's start a version ends."
    )
    auto_create_table: bool = Field(True, description="Create the table if it is missing.")
    merge_schema: bool = Field(False, description="Another way to say `target.on_schema_change: evolve`.")
    overwrite_schema: bool = Field(False, description="Replace the table's columns by the source's.")
    deletion_vectors: bool = Field(
        False, description="Set `delta.enableDeletionVectors`, so that merges mark rows instead of rewriting files."
    )
    template: str | None = ignored(None)
    format_properties: SerializeAsAny[Format | WarehouseTuning] = Field(
        {}, validate_default=True, description="How the files under `path` are written."
    )

    asks: ClassVar = {
        "table": Ask(only="tables", picks="table"),
        "path": Ask("File or folder", only="files"),
        "format": Ask(only="files"),
        "format_properties": rare("How to write it", only="files"),
        "preserve_hierarchy": rare("Keep the folders", only="files"),
        "history_columns": Ask("New version if changed", only=Operation.SCD2, picks="column"),
        "version_gap": rare(only=Operation.SCD2),
        "auto_create_table": rare("Create the table", only="tables"),
        "merge_schema": rare(only="tables"),
        "overwrite_schema": rare("Replace its columns", only=Operation.OVERWRITE),
    }

    @model_validator(mode="before")
    @classmethod
    def _format_by_ending(cls, data: Any) -> Any:
        named = format_of(str(data.get("path"))) if isinstance(data, dict) else None
        return {"format": named, **data} if named else data

    @field_validator("format_properties", mode="plain")
    @classmethod
    def _of_the_format(cls, properties: Any, info: ValidationInfo) -> Any:
        if info.data.get("path") is None:
            return WarehouseTuning.model_validate(properties, context=info.context)
        return _format_options(properties, info)

    @property
    def place(self) -> str:
        return self.table if self.path is None else self.path

    @property
    def is_folder(self) -> bool:
        return "." not in self.place.rpartition("/")[2].strip(".")

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if self.preserve_hierarchy and (self.path is None or not self.is_folder):
            yield ("preserve_hierarchy",), "This needs a `path` that names a folder."
        if bool(self.table) == (self.path is not None):
            yield ("table",), "Give either a `table`, or a `path` for files."
        if (ending := (self.path or "").rpartition(".")[2].lower()) in _ONLY_READ and not self.is_folder:
            yield ("path",), f"Files that end in .{ending} can be read, but not written. Use .xlsx, or .gz to pack one."
        if isinstance(self.format_properties, Format) and not self.format_properties.file_ending:
            yield ("format",), f"Files of the format {self.format} can be read, but not written."


class MissingPrimaryKey(str):
    """The message for a setting that needs primary_key_columns."""


def as_comments(descriptions: Mapping[str, str]) -> dict[str, str]:
    return {name: redact(text.strip()) for name, text in descriptions.items() if text.strip()}


class ChildTable(Model):
    shorthand = "column"

    column: str = Field(description="An array column. Each of its elements becomes a row.")
    table: TableText | None = Field(None, description="By default, the target's name, `_` and the column's.")

    asks: ClassVar = {"column": Ask(picks="column"), "table": Ask()}

    def table_of(self, parent: TargetSection) -> str:
        return self.table or with_suffix(parent.properties.table, f"_{self.column}")


class TargetSection(Model):
    endpoint: EndpointName = Field(description="Where the rows go.")
    operation: Annotated[Operation, AnyCase] = Field(Operation.APPEND, description="How they meet the stored rows.")
    properties: TargetProperties = Field(description="The table or files.")
    primary_key_columns: Names = Field((), description="The columns that identify a row.")
    merge_columns: Names | None = Field(
        None, description="The columns that an update writes. By default all, and with `[]` none."
    )
    incremental: bool | None = Field(None, description="The source holds only changes, not every row.")
    delete_absent: bool = Field(False, description="In a full merge, remove the rows whose keys the source lacks.")
    soft_delete: bool = Field(False, description="Flag deleted rows instead of removing them.")
    keep_latest_by: Names = Field((), description="Of several rows for a key, the one that is highest here wins.")
    delete_when: Sql | None = Field(None, description="Marks the source rows that are deletes.")
    allow_empty_source: bool = Field(False, description="Let an empty source empty the table.")
    on_schema_change: Annotated[Literal["fail", "evolve"], AnyCase] = Field(
        "fail", description="`evolve` adds columns, keeps those that stop coming, and widens types."
    )
    additional_columns: tuple[AdditionalColumn, ...] = Field((), description="Constant and audit columns.")
    child_tables: tuple[ChildTable, ...] = Field((), description="Tables for the elements of array columns.")
    partition_columns: Names = Field((), description="How a new table is partitioned.")
    truncate_partition_columns: tuple[PartitionValue, ...] = Field((), description="The rows to replace.")
    column_descriptions: dict[str, str] = Field(
        {}, exclude=True, description="What each column means, by its name. These become Delta comments."
    )
    columns_to_be_loaded: Annotated[Literal["common", "target"], AnyCase] | None = Field(
        None, description="Leave out source columns that the table lacks."
    )

    asks: ClassVar = {
        "endpoint": Ask("Write to"),
        "operation": Ask("How", choices=_OPERATION_LABELS),
        "properties": Ask(),
        "primary_key_columns": Ask("Key columns", only="tables", up_front="keyed", picks="column"),
        "incremental": Ask("Source has only changes", only="merging"),
        "delete_absent": Ask("Delete absent rows", only=Operation.MERGE),
        "merge_columns": rare("Update only", only="keyed", picks="column"),
        "keep_latest_by": rare("Keep the latest row by", only="tables", picks="column"),
        "delete_when": rare("A row is a delete if", only="merging"),
        "soft_delete": rare("Flag deleted rows", only="keyed"),
        "on_schema_change": rare("If columns change", only="tables"),
        "additional_columns": Ask("Extra columns", up_front=Operation.SCD2),
        "partition_columns": rare("Partition by", only="tables", picks="column"),
        "truncate_partition_columns": rare("Replace only", only=f"{Operation.OVERWRITE} {Operation.APPEND}"),
        "child_tables": rare(only="tables"),
        "column_descriptions": rare(only="tables"),
        "columns_to_be_loaded": rare("Load only columns of", only="tables"),
    }

    @classmethod
    def traits(cls, draft: dict[str, Any]) -> set[str]:
        chosen = str(draft.get("operation", Operation.APPEND)).lower()
        possible = [one for one in Operation if one == chosen or "${" in chosen]
        return {
            *possible,
            *("keyed" for one in possible if one.needs_keys),
            *("merging" for one in possible if one.is_merge),
        }

    @classmethod
    def after_change(cls, key: str, draft: dict[str, Any]) -> dict[str, Any]:
        """A history gets the columns that date its versions, and another operation loses them again."""
        columns = draft.get("additional_columns", [])
        if key != "operation" or not (isinstance(columns, list) and all(isinstance(one, dict) for one in columns)):
            return draft
        if draft.get("operation") == Operation.SCD2:
            roles = {str(one.get("framework_column")).lower() for one in columns}
            columns = [*columns, *(one for one in HISTORY_COLUMNS if one["framework_column"] not in roles)]
        elif HISTORY_COLUMNS[0] in columns:
            columns = [one for one in columns if one not in HISTORY_COLUMNS]
        return draft | {"additional_columns": columns or None}

    def column_for(self, kind: Framework) -> AdditionalColumn | None:
        return next((column for column in self.additional_columns if column.framework_column is kind), None)

    @property
    def evolves(self) -> bool:
        return self.on_schema_change == "evolve" or self.properties.merge_schema

    @property
    def is_full_merge(self) -> bool:
        """Whether a key that the source lacks counts as deleted. A change feed is never a full snapshot."""
        return self.operation.is_merge and not self.incremental and not self.delete_when

    @property
    def only_adds(self) -> bool:
        """Whether this is a plain append to a table, where loading the same rows again would double them."""
        return (
            self.operation is Operation.APPEND and not self.truncate_partition_columns and self.properties.path is None
        )

    @property
    def replaces_rows(self) -> bool:
        """Whether an empty source would delete rows."""
        is_truncating = self.operation is Operation.APPEND and bool(self.truncate_partition_columns)
        return is_truncating or self.operation is Operation.OVERWRITE or self.is_full_merge

    def operation_mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        """Settings that do not go with the operation. The job calls this after adding its schema section's keys."""
        operation = self.operation
        if operation is Operation.VIEW:
            yield ("operation",), "Only a processing job, or a `.sql` file, can make a view."
        if self.properties.path is not None and (
            operation.needs_keys or self.truncate_partition_columns or self.partition_columns
        ):
            yield ("properties", "path"), "Files are written whole, so they cannot be merged into or partitioned."
        if operation.needs_keys and not self.primary_key_columns:
            yield ("operation",), MissingPrimaryKey(f"{operation} needs primary_key_columns.")
        if self.keep_latest_by and not self.primary_key_columns:
            yield ("keep_latest_by",), MissingPrimaryKey("This needs primary_key_columns.")
        if self.delete_when and not operation.is_merge:
            yield ("delete_when",), "This needs the operation merge or effective_date_merge."
        if self.child_tables:
            yield from ((("child_tables",), message) for message in self._child_table_mistakes())
        if self.delete_absent and not (operation is Operation.MERGE and self.is_full_merge):
            yield ("delete_absent",), "This needs the operation merge, and a source that holds every row."
        if self.evolves and self.on_schema_change == "fail" and "on_schema_change" in self.model_fields_set:
            yield ("on_schema_change",), "`merge_schema: true` means evolve. Remove one of the two."
        if self.properties.overwrite_schema and (
            operation is not Operation.OVERWRITE or self.truncate_partition_columns
        ):
            yield ("properties", "overwrite_schema"), "This needs an overwrite of the whole table."
        required = [Framework.START, Framework.END] if operation is Operation.SCD2 else []
        if self.soft_delete and (operation is Operation.DELETE or (operation is Operation.MERGE and self.delete_when)):
            required = [Framework.CURRENT]
        for needed in required:
            if not self.column_for(needed):
                yield ("operation",), f"This needs an entry in additional_columns with framework_column: {needed}."
        for number, column in enumerate(self.additional_columns):
            kind = column.framework_column
            if operation not in _OPERATIONS_OF[kind] or (operation is Operation.DELETE and not self.soft_delete):
                yield ("additional_columns",), f"The column '{column.name}' does not go with {operation}."
            earlier = self.additional_columns[:number]
            if any(
                other.name.lower() == column.name.lower() or (kind and other.framework_column is kind)
                for other in earlier
            ):
                yield ("additional_columns",), f"'{column.name}' repeats an earlier name or framework_column."

    def _child_table_mistakes(self) -> Iterator[str]:
        if not self.primary_key_columns:
            yield "This needs primary_key_columns, by which a child row names its parent."
        if self.operation is Operation.SCD2 or self.properties.path is not None:
            yield "The parent must be a table that keeps no history."
            return
        names = [name.lower() for name in (self.properties.table, *(c.table_of(self) for c in self.child_tables))]
        if len(set(names)) < len(names):
            yield "The parent and each of its children need tables of their own."
