"""BqTail's rule format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from guzzle_magic.config.model import AnyCase, KeyPath, Model, Names

DEFAULT_WINDOW_SECONDS = 95
FILE_ACTIONS = ("delete", "move")
_UNIT_SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86_400, "week": 604_800}

SourceFormat = Literal["CSV", "NEWLINE_DELIMITED_JSON", "AVRO", "PARQUET", "ORC"]
ActionName = Literal[
    "delete", "move", "query", "copy", "export", "insert", "drop", "tableExists", "load", "notify", "call", "push"
]


def _key_of(field: str) -> str:
    return re.sub("Url|Sql|Id(?=s?$)", lambda acronym: acronym[0].upper(), to_pascal(field.rstrip("_")))


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"This is not a regular expression: {error}.") from error
    return pattern


def seconds_in(lifetime: str) -> int:
    if not (parts := re.fullmatch(rf"(\d+) *({'|'.join(_UNIT_SECONDS)})s?", lifetime.lower())):
        raise ValueError(f"'{lifetime}' is not a lifetime such as 3hours or 7days.")
    return int(parts[1]) * _UNIT_SECONDS[parts[2]]


Regex = Annotated[str, AfterValidator(_compiles)]
Lifetime = Annotated[str, AfterValidator(lambda text: seconds_in(text) and text)]


class RulePart(Model):
    model_config = ConfigDict(alias_generator=_key_of)

    def given(self) -> Iterator[tuple[str, str]]:
        """The field name and the key of everything that is set to more than its default."""
        for name, field in type(self).model_fields.items():
            if getattr(self, name) != field.default:
                yield name, str(field.alias)


class LoadOptions(RulePart):
    """A BigQuery load job's configuration, under its own names."""

    source_format: SourceFormat | None = None
    skip_leading_rows: int | None = Field(None, ge=0)
    field_delimiter: str | None = None
    quote: str | None = None
    encoding: str | None = None
    null_marker: str | None = None
    null_markers: Names = ()
    max_bad_records: int = Field(0, ge=0)
    ignore_unknown_values: bool = False
    allow_jagged_rows: bool = False
    allow_quoted_newlines: bool | None = None
    preserve_ascii_control_characters: bool = False
    use_avro_logical_types: bool = True
    autodetect: bool = False
    write_disposition: Literal["WRITE_APPEND", "WRITE_TRUNCATE", "WRITE_EMPTY"] | None = None
    create_disposition: Literal["CREATE_IF_NEEDED", "CREATE_NEVER"] | None = None
    schema_update_options: Names = ()
    decimal_target_types: Names = ()
    projection_fields: Names = ()
    json_extension: str | None = None
    source_column_match: str | None = None
    column_name_character_map: str | None = None
    reference_file_schema_uri: str | None = None
    time_zone: str | None = None
    date_format: str | None = None
    datetime_format: str | None = None
    time_format: str | None = None
    timestamp_format: str | None = None
    time_partitioning: dict[str, Any] = {}
    range_partitioning: dict[str, Any] = {}
    clustering: dict[str, Any] = {}
    hive_partitioning_options: dict[str, Any] = {}
    parquet_options: dict[str, Any] = {}
    destination_table_properties: dict[str, Any] = {}
    destination_encryption_configuration: dict[str, Any] = {}


class ActionRequest(LoadOptions):
    """The keys of all actions. `rule_validation` checks which go with which action."""

    urls: Names = ()
    source_url: str = ""
    source_urls: Names = ()
    source_uris: Names = ()
    dest_url: str = ""
    is_dest_absolute_url: bool = False
    sql: str = ""
    sql_url: str = Field("", alias="SQLURL")
    source: str = ""
    dest: str = ""
    table: str = ""
    append: bool = False
    template: str = ""
    dataset_id: str = ""
    use_legacy: bool = False
    multi_partition: bool = False
    partition_sql: str = ""
    format: str = ""
    compression: str = ""
    include_header: bool | None = None
    data: Any = None
    channels: Names = ()
    from_: str = ""
    title: str = ""
    message: Any = None
    body: Any = None
    body_url: str = ""
    filename: str = ""
    credentials: dict[str, str] = {}
    url: str = ""
    method: str = ""
    auth: bool = False
    scopes: Names = ()
    topic: str = ""
    project_id: str = ""
    attributes: dict[str, str] = {}
    on_success: tuple[Action, ...] = ()
    on_failure: tuple[Action, ...] = ()

    @property
    def records(self) -> list[Any]:
        return self.data if isinstance(self.data, list) else [self.data]


class ActionCondition(RulePart):
    exists: str = ""


class Action(RulePart):
    action: ActionName
    request: ActionRequest = ActionRequest.model_construct()
    when: ActionCondition = ActionCondition.model_construct()
    on_success: tuple[Action, ...] = ()
    on_failure: tuple[Action, ...] = ()

    @property
    def after_success(self) -> tuple[Action, ...]:
        return self.on_success + self.request.on_success

    @property
    def after_failure(self) -> tuple[Action, ...]:
        return self.on_failure + self.request.on_failure

    @property
    def takes_loaded_files(self) -> bool:
        request = self.request
        named = {*request.urls, *request.source_urls, request.source_url} - {"", "$LoadURIs", "$URLs"}
        return self.action in FILE_ACTIONS and not named


class FileFilter(RulePart):
    prefix: str = ""
    suffix: str = ""
    filter: Regex = ""
    exclusion: Regex = ""


class Window(RulePart):
    duration_in_sec: float = Field(0, ge=0)
    duration: int = Field(0, ge=0)


class Grouping(RulePart):
    duration_in_sec: float = Field(0, ge=0)
    on_done: tuple[Action, ...] = ()


class Batching(RulePart):
    window: Window = Window.model_construct()
    multi_path: bool = False
    use_pattern_hash: bool = False
    roll_over: bool = False
    max_delay_in_sec: float = 0
    group: Grouping | None = None

    @property
    def window_ns(self) -> int:
        return int(self.window.duration_in_sec * 1e9) or self.window.duration or DEFAULT_WINDOW_SECONDS * 10**9


class Balancer(RulePart):
    project_ids: Names = ()
    strategy: Annotated[Literal["rand", "fallback"], AnyCase] = "rand"
    max_load_jobs: int = Field(0, ge=0)


class Transient(RulePart):
    dataset: str = ""
    project_id: str = ""
    region: str = ""
    template: str = ""
    alias: str = Field("t", pattern=r"^[A-Za-z_]\w*$")
    criteria: str = ""
    copy_method: Literal["COPY", "QUERY", "DML"] = "COPY"
    balancer: Balancer = Balancer.model_construct()


class SideInput(RulePart):
    table: str = ""
    from_: str = ""
    alias: str = Field(pattern=r"^[A-Za-z_]\w*$")
    on: str
    inner: bool = False

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if bool(self.table) == bool(self.from_):
            yield (), "Give either Table or From."


class Route(RulePart):
    when: str
    then: str


class Split(RulePart):
    mapping: tuple[Route, ...] = ()
    cluster_columns: Names = ()
    time_column: str = ""


class SchemaOptions(RulePart):
    template: str = ""
    autodetect: bool = False
    split: Split = Split.model_construct()


class RuleParameter(RulePart):
    name: str = Field(pattern=r"^[A-Za-z_]\w*$")
    expression: str


class Dest(LoadOptions):
    table: str = Field(min_length=1)
    override: bool = False
    partition: str = ""
    transient: Transient = Transient.model_construct()
    transient_dataset: str = ""
    unique_columns: Names = ()
    transform: dict[str, str] = {}
    side_inputs: tuple[SideInput, ...] = ()
    schema_: SchemaOptions = SchemaOptions.model_construct()
    allow_field_addition: bool = False
    expiry: Lifetime = ""
    pattern: Regex = ""
    parameters: tuple[RuleParameter, ...] = ()
    format_properties: dict[str, Any] = {}

    @property
    def staging_dataset(self) -> str:
        return self.transient.dataset or self.transient_dataset

    @property
    def replaces(self) -> bool:
        return self.override or self.write_disposition == "WRITE_TRUNCATE"

    @property
    def detects_schema(self) -> bool:
        return self.autodetect or self.schema_.autodetect

    @property
    def adds_fields(self) -> bool:
        return self.allow_field_addition or "ALLOW_FIELD_ADDITION" in self.schema_update_options

    @property
    def routes(self) -> tuple[Route, ...]:
        return self.schema_.split.mapping

    @property
    def needs_query(self) -> bool:
        return bool(self.unique_columns or self.expressions())

    def expressions(self) -> list[str]:
        """All the SQL."""
        joins = (sql for side in self.side_inputs for sql in (side.from_, side.on))
        found = (*self.transform.values(), *joins, self.transient.criteria, *(route.when for route in self.routes))
        return [sql for sql in found if sql]

    def other_tables(self) -> list[str]:
        found = (self.schema_.template, self.transient.template, *(side.table for side in self.side_inputs))
        return [name for name in (*found, *(route.then for route in self.routes)) if name]


class Info(RulePart):
    workflow: str = ""
    description: str = ""
    project_url: str = ""
    lead_engineer: str = ""
    url: str = ""


class Rule(RulePart):
    when: FileFilter = FileFilter.model_construct()
    batch: Batching | None = None
    dest: Dest
    on_success: tuple[Action, ...] = ()
    on_failure: tuple[Action, ...] = ()
    on_changed_file: Annotated[Literal["append", "grow", "skip"], AnyCase] | None = None
    on_duplicate_file: Annotated[Literal["skip", "load"], AnyCase] | None = None
    max_reload: int = Field(15, ge=0)
    corrupted_file_url: str = ""
    invalid_schema_url: str = ""
    info: Info = Info.model_construct()
    disabled: bool = False
    async_: bool = False
    stalled_threshold_in_sec: float = 0
    counter_url: str = ""
    on_load: Any = None

    def matches(self, path: str) -> bool:
        when, pattern = self.when, self.when.filter or self.dest.pattern
        return bool(
            path.startswith(self.prefix)
            and path.endswith(when.suffix)
            and (not pattern or re.search(pattern, path))
            and not (when.exclusion and re.search(when.exclusion, path))
        )

    @cached_property
    def prefix(self) -> str:
        return self.when.prefix and f"/{self.when.prefix.lstrip('/')}"

    @property
    def group(self) -> Grouping | None:
        return self.batch.group if self.batch else None

    @property
    def has_table_per_group(self) -> bool:
        names = (self.dest.table, *(one.expression for one in self.dest.parameters))
        return bool(self.group) and "$" in self.dest.table and any("GroupID" in name for name in names)

    @cached_property
    def removes_loaded_files(self) -> bool:
        return any(action.takes_loaded_files for _, action in _nested(self.on_success, ("OnSuccess",)))

    @cached_property
    def varies_by_file(self) -> bool:
        return bool(self.dest.pattern or self.dest.partition) or "$" in repr(self)

    @cached_property
    def can_share_loads(self) -> bool:
        """Whether one load of many files gives what a load of each would."""
        only_files = all(action.takes_loaded_files for _, action in self.actions())
        per_load = self.dest.unique_columns or self.dest.replaces or self.dest.write_disposition == "WRITE_EMPTY"
        return only_files and not per_load

    def actions(self) -> Iterator[tuple[KeyPath, Action]]:
        yield from _nested(self.on_success, ("OnSuccess",))
        yield from _nested(self.on_failure, ("OnFailure",))
        yield from _nested(self.group.on_done if self.group else (), ("Batch", "Group", "OnDone"))


def _nested(actions: tuple[Action, ...], key: KeyPath) -> Iterator[tuple[KeyPath, Action]]:
    for number, action in enumerate(actions):
        yield (*key, number), action
        yield from _nested(action.after_success, (*key, number, "OnSuccess"))
        yield from _nested(action.after_failure, (*key, number, "OnFailure"))
