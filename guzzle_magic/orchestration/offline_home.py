"""Reads a home without running anything: no secret is resolved, and parameters may lack their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from pydantic import ValidationError

from guzzle_magic.config import secrets
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import REFERENCE, Layer, Parameters, ParameterValue
from guzzle_magic.config.settings import Environment
from guzzle_magic.errors import ConfigError, ConfigErrors, GuzzleError
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.job_files import job_document, job_type_of, read_job
from guzzle_magic.loading.sections import Operation
from guzzle_magic.plugins.datastores import Datastore, HasDatabase, HoldsTables
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.registry import JOB_TYPES
from guzzle_magic.plugins.targets import is_view
from guzzle_magic.runtime.scope import physical_endpoint, read_datastore
from guzzle_magic.sql.quoting import name_parts
from guzzle_magic.sql.types import Schema
from guzzle_magic.system.garbage_collection import without_collecting_garbage

_STAND_IN = re.compile(r"_0p([0-9a-f]+)p0_")


class PartialParameters(Parameters):
    """Replaces a `${reference}` that has no value with a stand-in: a word that is a valid name in SQL."""

    def substitute(self, template: str, fit: Callable[[str, ParameterValue], str] = lambda _, value: value.text) -> str:
        def value_of(match: re.Match[str]) -> str:
            try:
                if not (match[1] or "").strip().startswith(secrets.PREFIXES):
                    return Parameters.substitute(self, match[0], fit)
            except ConfigError:
                pass
            return f"_0p{match[1].encode().hex()}p0_"

        return REFERENCE.sub(value_of, template)

    def _lack_of(self, name: str) -> ConfigError:
        return ConfigError(name)  # Nobody reads it, and looking for a near spelling is slow.


def with_stand_ins(text: str) -> str:
    return PartialParameters([]).substitute(text)


def with_references(text: str) -> str:
    """The text with its stand-ins written as `${...}` again."""
    return _STAND_IN.sub(lambda match: f"${{{bytes.fromhex(match[1]).decode()}}}", text)


def lacks_values(text: str) -> bool:
    return _STAND_IN.search(text) is not None


def _without_unknown_numbers(original: Section, reading: ReadContext) -> Section:
    """Drops the keys that need a number or a flag but hold a stand-in."""
    document: Any = deepcopy(original)
    try:
        JOB_TYPES.load(job_type_of(document)).model_validate(document, context=reading)
    except ValidationError as error:
        for detail in error.errors():
            if detail["type"].endswith("_parsing") and lacks_values(str(detail["input"])):
                *path, key = detail["loc"]
                with suppress(LookupError, TypeError):  # A key written in shorthand remains an error.
                    del reduce(getitem, path, document)[key]
    return document


def _may_exist(datastore: Datastore, table: str) -> bool:
    """Whether the table may exist. A fresh checkout has none, and importing the engine is slow."""
    if (locate := getattr(datastore, "locate", None)) is None:
        return True
    location = locate(name_parts(table))
    return location.path is not None and not location.is_vacant


class Inspector:
    """Reads a home's jobs, datastores and table schemas, for lineage, listings and exports."""

    def __init__(self, home: Home, arguments: Mapping[str, str], resources: ExitStack) -> None:
        self.home, self._resources = home, resources
        name = arguments.get("environment", home.settings.default_environment)
        # If the home has several environments and none is chosen, their parameters have no values.
        is_open = name is None and len(home.files(Folder.ENVIRONMENT)) > 1
        self._environment_name, self._environment = ("", Environment()) if is_open else home.environment(name)
        self.has_environment = not is_open
        self._layers = [
            Layer("", {} if is_open else {"environment": self._environment_name}),
            Layer("the arguments", arguments),
            Layer("the environment", self._environment.custom_parameters),
        ]
        self._datastores: dict[str, Datastore | None] = {}
        self._schemas: dict[tuple[str, str], Schema | None] = {}

    @classmethod
    @contextmanager
    def open(cls, home: Home, arguments: Mapping[str, str]) -> Iterator[Inspector]:
        with without_collecting_garbage(), ExitStack() as resources:
            yield cls(home, arguments, resources)

    def parameters(self, values: Mapping[str, str]) -> Parameters:
        return PartialParameters([Layer("", values), *self._layers], self._database_of)

    def job(self, name: str, values: Mapping[str, str]) -> Job:
        """Reads a job. A number or flag that refers to a parameter without a value keeps its default."""
        document = job_document(self.home, name)
        reading = ReadContext(self.home.root, self.parameters({"job_config_name": name, **values}))
        try:
            return read_job(document, reading)
        except ConfigErrors:
            return read_job(_without_unknown_numbers(document, reading), reading)

    def job_with_any_operation(self, name: str, values: Mapping[str, str]) -> tuple[Job, str]:
        """Like `job`, but the target's operation may be a parameter without a value.

        In that case any valid operation is used, and the operation as written is returned beside the job.
        """
        try:
            return self.job(name, values), ""
        except ConfigError:
            target = job_document(self.home, name).get("target")
            written = str(target.get("operation")) if isinstance(target, dict) else ""
            reference = REFERENCE.fullmatch(written)
            if reference and lacks_values(self.parameters(values).substitute(written)):
                # Every valid operation touches the same tables. Merges are tried first, as they also use the keys.
                for operation in sorted(Operation, key=lambda operation: not operation.needs_keys):
                    with suppress(ConfigError):
                        return self.job(name, {**values, reference[1].strip(): operation}), written
            raise

    def datastore(self, endpoint: str) -> Datastore | None:
        if endpoint not in self._datastores:
            self._datastores[endpoint] = None
            try:
                name = physical_endpoint(
                    self.home, endpoint, self._environment_name, self._environment.endpoint_mapping
                )
                document = self.home.document(Folder.PHYSICAL_ENDPOINT, name)
                self._datastores[endpoint] = read_datastore(document, ReadContext(self.home.root, self.parameters({})))
            except GuzzleError:
                return None
        return self._datastores[endpoint]

    def schema(self, endpoint: str, table: str) -> Schema | None:
        """A table's columns, if it exists and can be read without starting Spark."""
        if (endpoint, table) not in self._schemas:
            self._schemas[endpoint, table] = None
            datastore = self.datastore(endpoint)
            with suppress(GuzzleError):
                if datastore and datastore.speaks_spark_sql and _may_exist(datastore, table):
                    target = datastore.require(HoldsTables).table(self._engine, table)
                    if target.state and not is_view(column.name for column in target.schema):
                        self._schemas[endpoint, table] = target.schema
        return self._schemas[endpoint, table]

    @cached_property
    def _engine(self) -> Engine:
        from guzzle_magic.engines.embedded.engine import EmbeddedEngine

        return self._resources.enter_context(closing(EmbeddedEngine(self._environment.timezone)))

    def _database_of(self, endpoint: str) -> str:
        if (datastore := self.datastore(endpoint)) is None:
            raise ConfigError(f"The endpoint '{endpoint}' cannot be read.")
        return datastore.require(HasDatabase).database_name()
