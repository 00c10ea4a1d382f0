"""Resolves parameters and endpoints for one call, in one environment of a home."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from guzzle_magic.config.business_dates import date_at, date_text, exact_text, in_zone
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import Layer, Parameters, ParameterValue, parse_date
from guzzle_magic.config.settings import LogicalEndpoint, MappedEndpoint
from guzzle_magic.config.validation import MissingKey, problem_at, validate
from guzzle_magic.engines.spark.profile import require_tuning
from guzzle_magic.errors import ConfigError, UsageError, nearest
from guzzle_magic.plugins.datastores import Datastore, Deferral, HasDatabase
from guzzle_magic.plugins.registry import DATASTORES
from guzzle_magic.runtime.secret_parameters import conceal_secret_parameters, refuse_callers_values

if TYPE_CHECKING:
    from threading import Event

    from guzzle_magic.events import Listener
    from guzzle_magic.loading.context import RunContext
    from guzzle_magic.plugins.engines import Engine
    from guzzle_magic.repository.records import Run
    from guzzle_magic.repository.store import Store

INTERNAL_PARAMETERS = (
    "guzzle.ingestion.load_type",
    "guzzle.ingestion.replaces",
    "guzzle.job_group.partial",
    "guzzle.job_group.resume",
    "guzzle.stage.partial",
    "guzzle.stage.resume",
    "guzzle.batch.catchup",
    "guzzle.spark.name",
)
IGNORED_PARAMETERS = ("guzzle.batchpipeline.threads",)
"""Guzzle has these. They are accepted, and change nothing."""
SPARK = "guzzle.spark."
YES, NO = ("y", "yes", "true", "1"), ("n", "no", "false", "0")


class Scope:
    def __init__(
        self,
        home: Home,
        arguments: Mapping[str, str],
        *,
        given: tuple[Layer, ...] = (),
        now: datetime | None = None,
        endpoints: Mapping[str, Section] | None = None,
        used: set[str] | None = None,
    ) -> None:
        """`given` are layers that outrank the caller's arguments, such as a group entry's parameters.

        `endpoints` are physical endpoints that have no file. `used` collects the names of the arguments looked up.
        """
        self.home = home
        self.environment_name, self.environment = home.environment(arguments.get("environment"))
        self._datastores: dict[str, Datastore] = {}
        self._physical_names: dict[str, str] = {}
        self._endpoints, self._given = endpoints or {}, given
        self._arguments = Layer("the arguments", arguments, is_trusted=False, used=set() if used is None else used)
        self._defaults = Layer(f"environment '{self.environment_name}'", self.environment.custom_parameters)
        layers = [*given, self._arguments, self._defaults]
        conceal_secret_parameters(home, layers)
        self.has_explicit_date = any("business_date" in layer.values for layer in layers)
        self.zone = zone = ZoneInfo(self.environment.timezone)
        layers.append(Layer("", {"business_date": date_text(date_at(now or datetime.now(UTC), zone))}))
        written = parse_date(str(Parameters(layers).get("business_date")), takes_offset=True)
        self.business_date = date = in_zone(written, zone)
        fixed = {"business_date": exact_text(date, zone) if written.tzinfo else date_text(date)}
        # A home without environments accepts any name, so there the name stays untrusted.
        if "environment" not in arguments or home.files(Folder.ENVIRONMENT):
            fixed["environment"] = self.environment_name
        self.parameters = Parameters(
            [Layer("", fixed), *layers, Layer("", {"batch_id": "-1", "stage_id": "-1"})],
            lambda name: self.datastore(name).require(HasDatabase).database_name(),
        )
        self._check_internal_parameters()
        _refuse_typos(arguments)

    def own_parameters(self) -> dict[str, ParameterValue]:
        """The values that a run records. The environment's stay in its file, since any of them may be a secret."""
        return Parameters([layer for layer in self.parameters.layers if layer is not self._defaults]).as_given()

    @property
    def reading(self) -> ReadContext:
        return ReadContext(
            self.home.root, self.parameters, self.physical_endpoint, lambda name: self.datastore(name).dialect
        )

    def context(
        self, run: Run, engine: Engine, repository: Store, listener: Listener, stop: Event, **options: Any
    ) -> RunContext:
        from guzzle_magic.loading.context import RunContext

        options = {"has_explicit_date": self.has_explicit_date, **options}
        return RunContext(
            run, self.home, self.parameters, engine, repository, self.datastore, listener, stop, **options
        )

    def is_on(self, switch: str) -> bool:
        value = self.parameters.get(switch) or "n"
        if value.lower() not in (*YES, *NO):
            raise UsageError(f"{switch} is '{value}'.", cure="Use true or false.")
        return value.lower() in YES

    def physical_endpoint(self, name: str) -> str:
        if name in self._endpoints:
            return name
        if name not in self._physical_names:
            mapping = self.environment.endpoint_mapping
            self._physical_names[name] = physical_endpoint(self.home, name, self.environment_name, mapping)
        return self._physical_names[name]

    def connection_file(self, folder: Folder, name: str) -> Section:
        """The file of a physical endpoint or a compute."""
        document = self.home.document(folder, name)
        if self.home.is_served:
            layers = [replace(layer, is_trusted=layer is not self._arguments) for layer in self.parameters.layers]
            refuse_callers_values(document, replace(self.parameters, layers=layers))
        return document

    def datastore(self, endpoint: str) -> Datastore:
        if endpoint not in self._datastores:
            name = self.physical_endpoint(endpoint)
            document = self._endpoints.get(name) or self.connection_file(Folder.PHYSICAL_ENDPOINT, name)
            self._datastores[endpoint] = read_datastore(document, ReadContext(self.home.root, self.parameters))
            if (other := self.environment.defer) and name not in self._endpoints:
                self._datastores[endpoint].defer_to(Deferral(other, lambda: self._deferred.datastore(endpoint)))
            if self.home.path_of(Folder.LOGICAL_ENDPOINT, endpoint):
                validate(LogicalEndpoint, self.home.document(Folder.LOGICAL_ENDPOINT, endpoint), ReadContext())
        return self._datastores[endpoint]

    @cached_property
    def _deferred(self) -> Scope:
        """The environment that this one defers to. Its own parameters hold there, whatever the caller gave."""
        name, environment = self.home.environment(self.environment.defer)
        given = {
            key: value for key, value in self._arguments.values.items() if key not in environment.custom_parameters
        }
        return Scope(self.home, {**given, "environment": name}, given=self._given, used=self._arguments.used)

    def _check_internal_parameters(self) -> None:
        for name, value in self.parameters.unresolved().items():
            if name.startswith(SPARK) and name not in INTERNAL_PARAMETERS:
                with suppress(ConfigError):  # It may refer to a parameter that only a group's job has.
                    if not self.parameters.is_trusted(name):
                        require_tuning(name.removeprefix(SPARK), str(self.parameters.get(name)))
            elif name.startswith("guzzle.") and name not in (*INTERNAL_PARAMETERS, *IGNORED_PARAMETERS):
                raise UsageError(f"There is no internal parameter '{name}'.", cure=nearest(name, INTERNAL_PARAMETERS))
            if name == "guzzle.ingestion.load_type" and value.upper() not in ("I", "F"):
                raise UsageError(f"{name} is '{value}'.", cure="Use I (incremental) or F (full).")


def _refuse_typos(arguments: Mapping[str, str]) -> None:
    """If one of these two were misspelt, a job would silently run for today, or in the wrong environment."""
    for meant in ("business_date", "environment"):
        for name in () if meant in arguments else arguments:
            if abs(len(name) - len(meant)) <= 1 and SequenceMatcher(None, name.lower(), meant).ratio() > 0.9:
                raise UsageError(f"'{name}' looks like a typo for '{meant}'.", cure=f"Correct it, or give {meant} too.")


def physical_endpoint(home: Home, name: str, environment: str, mapping: Mapping[str, MappedEndpoint]) -> str:
    physical = mapping[name].physical_endpoint if name in mapping else None
    if physical is None and home.path_of(Folder.LOGICAL_ENDPOINT, name):
        raise ConfigError(
            f"The environment '{environment}' does not map the logical endpoint '{name}'.",
            cure="Add it to that environment's endpoint_mapping.",
        )
    if not home.path_of(Folder.PHYSICAL_ENDPOINT, physical or name):
        # Earlier loads, which `undo` and restarts read, name their endpoints as they were called then.
        if (present := home.settings.former_names.successor("endpoint", name)) and physical is None:
            return physical_endpoint(home, present, environment, mapping)
        known = {*home.files(Folder.PHYSICAL_ENDPOINT), *(() if physical else home.files(Folder.LOGICAL_ENDPOINT))}
        cure = nearest(physical or name, known) or f"Add {Folder.PHYSICAL_ENDPOINT.value}/{physical or name}.yml."
        raise ConfigError(f"There is no endpoint '{physical or name}'.", cure=cure)
    return physical or name


def read_datastore(document: Section, reading: ReadContext) -> Datastore:
    if not isinstance(technology := document.get("technology"), str):
        message = MissingKey(f"This key is required. {nearest('', DATASTORES.entry_points())}")
        raise problem_at(document, ("technology",), message)
    try:
        model: type[Datastore] = DATASTORES.load(technology.lower())
    except ConfigError as error:
        raise problem_at(document, ("technology",), str(error)) from error
    return validate(model, document, reading)
