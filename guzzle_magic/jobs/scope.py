"""One environment of a home, with the parameter values of one call."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import Reading
from guzzle_magic.config.parameters import DATE_FORMAT, Layer, Parameters, parse_date
from guzzle_magic.config.settings import LogicalEndpoint, MappedEndpoint
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import ConfigError, UsageError, nearest
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.registry import DATASTORES

INTERNAL_PARAMETERS = (
    "guzzle.ingestion.load_type",
    "guzzle.batchpipeline.threads",
    "guzzle.job_group.partial",
    "guzzle.job_group.resume",
    "guzzle.stage.partial",
    "guzzle.stage.resume",
    "guzzle.batch.catchup",
    "guzzle.spark.name",
)
YES, NO = ("y", "yes", "true", "1"), ("n", "no", "false", "0")


class Scope:
    def __init__(
        self, home: Home, arguments: Mapping[str, str], *, given: tuple[Layer, ...] = (), now: datetime | None = None
    ) -> None:
        """`given` are layers that outrank the caller's arguments, such as a group entry's parameters."""
        self.home = home
        self.environment_name, self.environment = home.environment(arguments.get("environment"))
        self._datastores: dict[str, Datastore] = {}
        layers = [
            *given,
            Layer("the arguments", arguments, is_trusted=False),
            Layer(f"environment '{self.environment_name}'", self.environment.custom_parameters),
        ]
        self.has_explicit_date = any("business_date" in layer.values for layer in layers)
        today = (now or datetime.now(UTC)).astimezone(ZoneInfo(self.environment.timezone))
        layers.append(Layer("", {"business_date": today.strftime(DATE_FORMAT)}))
        self.business_date = parse_date(str(Parameters(layers).get("business_date")))
        fixed = {"environment": self.environment_name, "business_date": self.business_date.strftime(DATE_FORMAT)}
        self.parameters = Parameters(
            [Layer("", fixed), *layers, Layer("", {"batch_id": "-1", "stage_id": "-1"})],
            lambda name: self.datastore(name).database_name(),
        )
        self._check_internal_parameters()

    @property
    def reading(self) -> Reading:
        return Reading(
            self.home.root, self.parameters, self.physical_endpoint, lambda name: self.datastore(name).dialect
        )

    def is_on(self, switch: str) -> bool:
        value = self.parameters.get(switch) or "n"
        if value.lower() not in (*YES, *NO):
            raise UsageError(f"{switch} is '{value}'.", cure="Use true or false.")
        return value.lower() in YES

    def physical_endpoint(self, name: str) -> str:
        return physical_endpoint(self.home, name, self.environment_name, self.environment.endpoint_mapping)

    def datastore(self, endpoint: str) -> Datastore:
        if endpoint not in self._datastores:
            document = self.home.document(Folder.PHYSICAL_ENDPOINT, self.physical_endpoint(endpoint))
            self._datastores[endpoint] = read_datastore(document, Reading(self.home.root, self.parameters))
            if self.home.path_of(Folder.LOGICAL_ENDPOINT, endpoint):
                validate(LogicalEndpoint, self.home.document(Folder.LOGICAL_ENDPOINT, endpoint), Reading())
        return self._datastores[endpoint]

    def _check_internal_parameters(self) -> None:
        for name, value in self.parameters.unresolved().items():
            if name.startswith("guzzle.") and not name.startswith("guzzle.spark.") and name not in INTERNAL_PARAMETERS:
                raise UsageError(f"There is no internal parameter '{name}'.", cure=nearest(name, INTERNAL_PARAMETERS))
            if name == "guzzle.ingestion.load_type" and value.upper() not in ("I", "F"):
                raise UsageError(f"{name} is '{value}'.", cure="Use I (incremental) or F (full).")


def physical_endpoint(home: Home, name: str, environment: str, mapping: Mapping[str, MappedEndpoint]) -> str:
    physical = mapping[name].physical_endpoint if name in mapping else None
    if physical is None and home.path_of(Folder.LOGICAL_ENDPOINT, name):
        raise ConfigError(
            f"The environment '{environment}' does not map the logical endpoint '{name}'.",
            cure="Add it to that environment's endpoint_mapping.",
        )
    if not home.path_of(Folder.PHYSICAL_ENDPOINT, physical or name):
        known = {*home.files(Folder.PHYSICAL_ENDPOINT), *(() if physical else home.files(Folder.LOGICAL_ENDPOINT))}
        cure = nearest(physical or name, known) or f"Add {Folder.PHYSICAL_ENDPOINT.value}/{physical or name}.yml."
        raise ConfigError(f"There is no endpoint '{physical or name}'.", cure=cure)
    return physical or name


def read_datastore(document: Section, reading: Reading) -> Datastore:
    if not isinstance(technology := document.get("technology"), str):
        raise problem_at(document, ("technology",), f"This key is required. {nearest('', DATASTORES.entry_points())}")
    try:
        model: type[Datastore] = DATASTORES.load(technology.lower())
    except ConfigError as error:
        raise problem_at(document, ("technology",), str(error)) from None
    return validate(model, document, reading)
