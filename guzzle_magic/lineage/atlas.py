"""Sends table lineage to Apache Atlas. Atlas updates entities by qualified name, so syncing twice is safe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder
from guzzle_magic.config.model import Model, ReadContext, ignored
from guzzle_magic.config.parameters import Layer, Parameters
from guzzle_magic.config.secret_fields import Secret
from guzzle_magic.config.settings import ConfigFile, ParameterValues
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.display.blocks import Block, Facts, Grid, Heading
from guzzle_magic.display.results import Result
from guzzle_magic.errors import ConfigError, GuzzleError, UsageError, counted, nearest
from guzzle_magic.lineage.graph import Graph, Node, Process
from guzzle_magic.orchestration.offline_home import Inspector, with_references
from guzzle_magic.runtime.secret_parameters import refuse_callers_values

SETTINGS = "conf/atlas.yml"
DATASET, PROCESS = "guzzle_dataset", "guzzle_process"
ENTITIES_PER_REQUEST = 100
TIMEOUT_SECONDS = 120

Entity = dict[str, Any]


class AtlasServer(Model):
    url: str = Field(pattern="^https?://", description="The server, such as http://localhost:21000.")
    username: str = Field(description="The user.")
    password: Secret = Field(description="The password, as a secret reference.")


class Hdfs(Model):
    name_node: str | None = ignored(None)


class JobVariants(Model):
    job_parameters: dict[str, ParameterValues] = Field({}, description="By variant, the values that the job runs with.")
    parameters: tuple[ParameterValues, ...] = Field((), description="Variants without names.")
    merge_process_node: bool = Field(False, description="Make one process of all the variants.")


class AtlasSettings(ConfigFile):
    atlas: AtlasServer
    hdfs: Hdfs | None = None
    job_configs: dict[str, JobVariants] = Field({}, description="The jobs whose tables depend on parameters.")


@dataclass(frozen=True, repr=False)
class Synced(Result):
    processes: int
    datasets: int
    created: int
    updated: int
    not_followed: Mapping[str, str]

    def blocks(self) -> Iterable[Block]:
        what = f"Atlas has {counted(self.processes, 'job')} and {counted(self.datasets, 'dataset')}"
        yield Heading(what, "WARNING" if self.not_followed else "SUCCESS")
        yield Facts({"created": self.created, "updated": self.updated})
        if self.not_followed:
            yield Grid(["job", "why"], list(self.not_followed.items()), "Not followed")


def sync(inspector: Inspector) -> Synced:
    settings, graph = _settings(inspector), Graph(inspector, ())
    processes, datasets = [], {}
    for job in inspector.home.files(Folder.JOB):
        for name, variants in _variants(graph, job, settings.job_configs.get(job)):
            sides = {
                "inputs": [n for v in variants for n in v.inputs],
                "outputs": [n for v in variants for n in v.outputs],
            }
            for node in (*sides["inputs"], *sides["outputs"]):
                if _is_known(node):
                    datasets[node.name] = _entity(DATASET, node.name, name=node.name)
                elif node.dataset.kind == "table":
                    graph.problems[job] = f"{node} depends on a parameter. Give its values in {SETTINGS}."
            references = {side: _references(nodes) for side, nodes in sides.items()}
            description = with_references(variants[0].job.job.description)
            processes.append(_entity(PROCESS, name, name=name, description=description, **references))
    changes = _send(settings.atlas, list(datasets.values()), processes)
    return Synced(len(processes), len(datasets), changes["CREATE"], changes["UPDATE"], graph.problems)


def _settings(inspector: Inspector) -> AtlasSettings:
    home = inspector.home
    if not inspector.has_environment:
        raise UsageError("Tables are named in Atlas by one environment's databases.", cure="Add environment=NAME.")
    if not (home.root / SETTINGS).exists():
        raise ConfigError(f"There is no {SETTINGS}.", cure="Add it, with atlas: {url, username, password}.")
    document, jobs = home.read(home.root / SETTINGS), home.files(Folder.JOB)
    parameters = Parameters([Layer("the arguments or the environment", {}), *inspector.parameters({}).layers])
    if home.is_served and isinstance(server := document.get("atlas"), Section):
        refuse_callers_values(server, parameters)
    settings = validate(AtlasSettings, document, ReadContext(home.root, parameters))
    for name in settings.job_configs.keys() - jobs:
        raise problem_at(document, ("job_configs", name), f"There is no job '{name}'. {nearest(name, jobs)}")
    return settings


def _variants(graph: Graph, job: str, config: JobVariants | None) -> Iterator[tuple[str, list[Process]]]:
    """The name of each Atlas process for the job, with the job's variants that it combines."""
    config = config or JobVariants.model_construct()
    values = config.job_parameters | {str(number): given for number, given in enumerate(config.parameters, 1)}
    named = {f"{job}.{variant}": given for variant, given in values.items()} or {job: {}}
    read = {
        name + process.name.removeprefix(job): process
        for name, given in named.items()
        for process in graph.add(job, given)
    }
    if config.merge_process_node and read:
        yield job, list(read.values())
    else:
        yield from ((name, [process]) for name, process in read.items())


def _is_known(node: Node) -> bool:
    return "${" not in node.name or node.dataset.kind == "files"


def _entity(type_name: str, qualified_name: str, **attributes: object) -> Entity:
    return {"typeName": type_name, "attributes": {"qualifiedName": qualified_name, **attributes}}


def _references(nodes: Iterable[Node]) -> list[Entity]:
    names = dict.fromkeys(node.name for node in nodes if _is_known(node))
    return [{"typeName": DATASET, "uniqueAttributes": {"qualifiedName": name}} for name in names]


def _send(server: AtlasServer, *entity_lists: Sequence[Entity]) -> Counter[str]:
    try:
        from apache_atlas.client.base_client import AtlasClient
        from apache_atlas.exceptions import AtlasServiceException
    except ImportError as error:
        raise ConfigError("This needs apache-atlas.", cure="Run: pip install 'guzzle-magic[governance]'") from error

    client = AtlasClient(server.url, (server.username.encode(), server.password.encode()))
    client.host += "/"  # The client joins paths to it as links are joined, which would drop a gateway's prefix.
    client.request_params["timeout"] = TIMEOUT_SECONDS
    changes: Counter[str] = Counter()
    try:
        for name, supertype in ((DATASET, "DataSet"), (PROCESS, "Process")):
            if not client.typedef.type_with_name_exists(name):
                client.typedef.create_atlas_typedefs({"entityDefs": [{"name": name, "superTypes": [supertype]}]})
        for entities in entity_lists:
            for start in range(0, len(entities), ENTITIES_PER_REQUEST):
                answer = client.entity.create_entities({"entities": entities[start : start + ENTITIES_PER_REQUEST]})
                changes.update({kind: len(headers) for kind, headers in (answer.mutatedEntities or {}).items()})
    except (AtlasServiceException, OSError) as error:
        cure = f"Check {SETTINGS}, then sync again: that makes no duplicates."
        raise GuzzleError(f"Atlas refused or could not be reached: {error}", where=server.url, cure=cure) from error
    finally:
        client.session.close()
    return changes
