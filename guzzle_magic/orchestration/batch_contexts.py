"""The model of `common.yml`: the contexts that have batches, and their stages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import SUFFIXES, Home
from guzzle_magic.config.model import KeyPath, Model, OneOrMany, ReadContext
from guzzle_magic.config.settings import ConfigFile, HomeConfig, Unrendered
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import ConfigError, ConfigErrors, UsageError, nearest

COMMON_FILE = "conf/default/batch-config/common.yml"
RESERVED = ("environment", "stage", "stage_id", "batch_id", "business_date", "start_date", "end_date", "period")
_UNITS = {"": "days", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


def as_period(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"0*([1-9][0-9]{0,5})\s*([dhms]?)", str(value).strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a period. Write a number of days, or 3d, 6h, 15m or 30s.")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def split_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


Period = Annotated[timedelta, PlainValidator(as_period), WithJsonSchema({"type": "string"})]
CommaList = Annotated[tuple[str, ...], BeforeValidator(split_names)]


class Stage(Model):
    name: str = Field(pattern=r"^\w[\w -]*$", description="The stage.")
    job_groups: CommaList = Field((), description="Run in this order.")
    partial_load: bool = Field(False, description="Let a group go on when some of its jobs fail.")
    rerun_batch: bool = Field(False, description="Allow a date that is not after the latest that this stage has done.")
    validate_sql: Unrendered | None = Field(None, description="A query on the repository that must pass first.")

    asks: ClassVar = {"name": Ask(), "job_groups": Ask(), "partial_load": Ask("Go on if a job fails")}

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        for number in _repeats(self.job_groups):
            yield ("job_groups", number), f"'{self.job_groups[number]}' is listed twice."


class Context(Model):
    context: dict[str, str] = Field(min_length=1, description="A value for each context column.")
    stages: tuple[Stage, ...] = Field(description="In running order.")
    period: Period = Field(
        default_factory=lambda: timedelta(days=1),
        description="Days from one batch to the next (1 by default), or 6h, 15m, 30s.",
    )
    rerun_batch: bool = Field(False, description="Allow a batch for a date that is not after the latest.")
    stage_pairs: Annotated[tuple[CommaList, ...], OneOrMany] = Field(
        (), description="Neighbouring stages, such as 'STG,FND', that finish one date before they start the next."
    )

    asks: ClassVar = {"context": Ask(), "stages": Ask()}

    @property
    def stage_names(self) -> list[str]:
        return [stage.name for stage in self.stages]

    def lanes(self, implied_pairs: Sequence[Sequence[str]] = ()) -> list[list[Stage]]:
        """Splits the stages into lanes. A lane is one stage, or paired stages that finish a date before the next."""
        lanes: list[list[Stage]] = []
        pairs = [*self.stage_pairs, *implied_pairs]
        for stage in self.stages:
            if lanes and any({lanes[-1][-1].name, stage.name} <= set(pair) for pair in pairs):
                lanes[-1].append(stage)
            else:
                lanes.append([stage])
        return lanes

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if not (names := self.stage_names):
            yield ("stages",), "List at least one stage."
        for number in _repeats([name.lower() for name in names]):
            yield ("stages", number, "name"), f"'{names[number]}' is listed twice."
        for column in self.context.keys() & RESERVED:
            yield ("context", column), f"'{column}' is a parameter of every batch, so it cannot be a context column."
        for number, pair in enumerate(self.stage_pairs):
            places = sorted(names.index(name) for name in pair if name in names)
            if unknown := [name for name in pair if name not in names]:
                yield ("stage_pairs", number), f"There is no stage '{unknown[0]}' here. {nearest(unknown[0], names)}"
            elif len(places) < 2 or places != list(range(places[0], places[0] + len(places))):
                yield ("stage_pairs", number), "A pair is two or more neighbouring stages, in quotes: 'STG,FND'."


class BatchConfig(ConfigFile):
    context_stage_mappings: tuple[Context, ...] = Field(description="Each context and its stages.")

    asks: ClassVar = {"context_stage_mappings": Ask("Contexts")}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for each in self.context_stage_mappings for column in each.context))

    def matching(self, arguments: Mapping[str, str]) -> list[Context]:
        """The contexts that agree with the context columns among the arguments."""
        given = {column: arguments[column] for column in self.columns if column in arguments}
        found = [each for each in self.context_stage_mappings if given.items() <= each.context.items()]
        if not found:
            raise UsageError(f"There is no context {describe(given)}.", cure=_choices(self.context_stage_mappings))
        return [each for each in found if given and each.context == given] or found

    def only_match(self, arguments: Mapping[str, str]) -> Context:
        if len(found := self.matching(arguments)) > 1:
            raise UsageError("More than one context fits.", cure=_choices(found))
        return found[0]

    def mistakes(self) -> Iterator[tuple[KeyPath, str]]:
        if not self.context_stage_mappings:
            yield ("context_stage_mappings",), "List at least one context."
        for number in _repeats([each.context for each in self.context_stage_mappings]):
            yield ("context_stage_mappings", number, "context"), "This context is listed twice."


def describe(context: Mapping[str, str]) -> str:
    return " ".join(f"{column}={value}" for column, value in context.items())


def common_path(home: Home) -> Path | None:
    paths = ((home.root / COMMON_FILE).with_suffix(suffix) for suffix in SUFFIXES)
    return next((path for path in paths if path.is_file()), None)


def batch_config(home: Home, reading: ReadContext) -> BatchConfig:
    if (path := common_path(home)) is None:
        raise ConfigError("This home has no contexts.", cure=f"List them, with their stages, in {COMMON_FILE}.")
    return read_batch_config(home.read(path), reading, home.settings)


def read_batch_config(document: Section, reading: ReadContext, settings: HomeConfig) -> BatchConfig:
    config = validate(BatchConfig, document, reading)
    problems = [
        problem_at(document, ("context_stage_mappings", number, *key), message)
        for number, context in enumerate(config.context_stage_mappings)
        for key, message in _not_allowed(context, settings)
    ]
    if problems:
        raise ConfigErrors(problems)
    return config


def _not_allowed(context: Context, settings: HomeConfig) -> Iterator[tuple[KeyPath, str]]:
    """Checks the names against `context_columns` and `stages` in guzzle.yml, if it lists any."""
    columns, stages, names = settings.context_columns, settings.stages, context.stage_names
    for column in context.context if columns else ():
        if column not in columns:
            yield ("context", column), f"conf/guzzle.yml has no context column '{column}'. {nearest(column, columns)}"
    for number, name in enumerate(names if stages else ()):
        if name not in stages:
            yield ("stages", number, "name"), f"conf/guzzle.yml has no stage '{name}'. {nearest(name, stages)}"
        elif later := set(names[:number]) & set(stages[stages.index(name) + 1 :]):
            yield ("stages", number, "name"), f"conf/guzzle.yml runs '{name}' before '{min(later)}'. List it so here."


def _choices(contexts: Sequence[Context]) -> str:
    return f"Choose from: {'; '.join(describe(each.context) for each in contexts)}."


def _repeats(items: Sequence[object]) -> list[int]:
    """The positions of the items that equal an earlier item."""
    return [number for number, item in enumerate(items) if item in items[:number]]
