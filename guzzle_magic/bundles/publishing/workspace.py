"""The Databricks API calls that publishing makes, with plain dicts for their bodies."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import requests
from databricks.sdk import WorkspaceClient
from databricks.sdk.errors import InvalidParameterValue, NotFound, PermissionDenied
from databricks.sdk.retries import retried
from databricks.sdk.service import iam, jobs, pipelines
from databricks.sdk.service.workspace import ImportFormat

from guzzle_magic.bundles.publishing.client import RETRY_SECONDS
from guzzle_magic.bundles.publishing.permissions import PRINCIPALS, Grants
from guzzle_magic.bundles.resources import Document
from guzzle_magic.errors import ConfigError, GuzzleError, listing
from guzzle_magic.system.databricks_waits import StoppableClock

PAGE_SIZE = 100
_READERS = 8


@dataclass(frozen=True)
class RemoteResource:
    """A pipeline or job as the workspace has it."""

    kind: str
    id: str
    body: Document
    version: int | None = None
    runs_as: str | None = None
    """Some workspaces give only this name, and leave `run_as` out of the body."""

    @property
    def name(self) -> str:
        return str(self.body.get("name"))


class Workspace:
    def __init__(self, client: WorkspaceClient, clock: StoppableClock) -> None:
        self._client, self._clock, self.host = client, clock, client.config.host
        self._folders: set[str] = set()

    @cached_property
    def user_name(self) -> str:
        return str(self._client.current_user.me().user_name)

    @contextmanager
    def reporting_errors(self, cure: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:  # The SDK's errors, its timeout and those of requests all derive from it.
            reason = str(error).partition(" Config:")[0].rstrip(".")
            raise GuzzleError(f"{type(error).__name__}: {reason}.", where=self.host, cure=cure) from error

    def read(self, path: str) -> bytes | None:
        with suppress(NotFound), self._client.workspace.download(path) as stream:
            return self._clock.stoppable(stream.read)()
        return None

    def write(self, path: str, content: bytes, *, overwrite: bool = True) -> None:
        if (folder := posixpath.dirname(path)) not in self._folders:
            self._client.workspace.mkdirs(folder)
            self._folders.add(folder)
        # An upload is the one call that the SDK does not retry by itself.
        retrying = retried(on=[requests.ConnectionError], timeout=timedelta(seconds=RETRY_SECONDS), clock=self._clock)
        retrying(self._client.workspace.upload)(path, content, format=ImportFormat.AUTO, overwrite=overwrite)

    def remove(self, path: str) -> None:
        with suppress(NotFound):
            self._client.workspace.delete(path)

    def pipelines(self, *, named: str | None = None, leaving_out: Collection[str] = ()) -> list[RemoteResource]:
        """Listed pipelines carry neither tags nor tables, so each has to be fetched."""
        like = f"name LIKE '{named}'" if named and not {"'", "\\"} & set(named) else None
        listed = self._client.pipelines.list_pipelines(filter=like, max_results=PAGE_SIZE)
        ids = [str(found.pipeline_id) for found in listed if named in (None, found.name)]
        return self.get_all("pipelines", [id_ for id_ in ids if id_ not in leaving_out], skip_forbidden=True)

    def job_headers(self, *, named: str | None = None) -> list[RemoteResource]:
        """Jobs with their tags, but without their tasks. The oldest comes first."""
        listed = sorted(self._client.jobs.list(name=named, limit=PAGE_SIZE), key=lambda job: job.created_time or 0)
        found = (RemoteResource("jobs", str(job.job_id), job.settings.as_dict()) for job in listed if job.settings)
        return [job for job in found if named in (None, job.name)]

    def get_all(self, kind: str, ids: Iterable[str], *, skip_forbidden: bool = False) -> list[RemoteResource]:
        """Fetches the resources with these ids, skipping those that no longer exist."""

        def get(id_: str) -> RemoteResource | None:
            self._clock.check()
            with suppress(*((NotFound, PermissionDenied) if skip_forbidden else (NotFound,))):
                return self._get(kind, id_)
            return None

        with ThreadPoolExecutor(_READERS) as pool:
            return [live for live in pool.map(get, ids) if live]

    def _get(self, kind: str, id_: str) -> RemoteResource:
        if kind == "jobs":
            job = self._client.jobs.get(int(id_))
            return RemoteResource(
                kind, id_, job.settings.as_dict() if job.settings else {}, runs_as=job.run_as_user_name
            )
        found = self._client.pipelines.get(id_)
        body = found.spec.as_dict() if found.spec else {}
        body |= {name: value for name, value in found.as_dict().items() if name in ("run_as", "parameters")}
        return RemoteResource(kind, id_, body, found.last_modified, found.run_as_user_name)

    def table_writers(self, catalog: str, schema: str) -> dict[str, str | None]:
        """A schema's tables, each with the pipeline that writes it in any workspace of the metastore."""
        with suppress(NotFound):
            listed = self._client.tables.list(catalog, schema, omit_columns=True, omit_properties=True)
            return {f"{catalog}.{schema}.{table.name}".lower(): table.pipeline_id for table in listed}
        return {}

    def folder_id(self, path: str) -> str | None:
        with suppress(NotFound):
            return str(self._client.workspace.get_status(path).object_id)
        return None

    def grants(self, kind: str, id_: str) -> Grants:
        """The permissions set on the object itself, without inherited ones."""
        entries = self._client.permissions.get(kind, id_).as_dict().get("access_control_list", ())
        return {
            f"{key}:{entry[key]}": permission["permission_level"]
            for entry in entries
            for key in PRINCIPALS
            for permission in entry.get("all_permissions", ())
            if key in entry and not permission.get("inherited")
        }

    def set_grants(self, kind: str, id_: str, grants: Grants) -> None:
        levels = ((*principal.split(":", 1), level) for principal, level in grants.items())
        entries = ({key: name, "permission_level": level} for key, name, level in levels)
        wanted = [iam.AccessControlRequest.from_dict(entry) for entry in entries]
        self._client.permissions.set(kind, id_, access_control_list=wanted)

    def create(self, kind: str, body: Document) -> str:
        if kind == "jobs":
            return str(self._client.jobs.create(**_keywords(kind, body)).job_id)
        return str(self._client.pipelines.create(**_keywords(kind, body)).pipeline_id)

    def update(self, live: RemoteResource, body: Document) -> None:
        if live.kind == "jobs":
            self._client.jobs.reset(int(live.id), jobs.JobSettings.from_dict(body))
        else:
            self._client.pipelines.update(live.id, expected_last_modified=live.version, **_keywords(live.kind, body))

    def delete(self, live: RemoteResource, *, drop_tables: bool = False) -> None:
        try:
            if live.kind == "jobs":
                self._client.jobs.delete(int(live.id))
            else:
                self._client.pipelines.delete(live.id, cascade=drop_tables)
        except (NotFound, InvalidParameterValue) as error:
            # The Jobs API answers 400 for a job that is already gone.
            if not isinstance(error, NotFound) and "does not exist" not in str(error):
                raise


def _keywords(kind: str, body: Document) -> dict[str, Any]:
    """A document as the SDK's own classes, which are all that its calls accept."""
    typed = jobs.JobSettings.from_dict(body) if kind == "jobs" else pipelines.PipelineSpec.from_dict(body)
    keywords = {field.name: getattr(typed, field.name) for field in dataclasses.fields(typed) if field.name in body}
    if kind == "pipelines" and "run_as" in body:
        keywords["run_as"] = pipelines.RunAs.from_dict(body["run_as"])
    if kind == "pipelines" and "parameters" in body:
        keywords["parameters"] = body["parameters"]
    return keywords


def refuse_dropped_settings(address: str, body: Document) -> None:
    """The SDK's classes silently drop the keys and enum values that they do not know."""
    try:
        lost = list(_missing(body, _plain(_keywords(address.partition(".")[0], body)), ""))
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigError("A setting has the wrong shape.", where=address) from error
    if lost:
        raise ConfigError(
            f"The Databricks SDK would drop {listing(lost)}.",
            where=address,
            cure="Check the spelling, or upgrade databricks-sdk.",
        )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.as_dict() if hasattr(value, "as_dict") else getattr(value, "value", value)


def _missing(given: Any, kept: Any, path: str) -> Iterator[str]:
    if given == kept or given in ({}, []):
        return
    if isinstance(given, dict) and isinstance(kept or {}, dict):
        for key, item in given.items():
            yield from _missing(item, (kept or {}).get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(given, list) and isinstance(kept, list) and len(given) == len(kept):
        for item, kept_item in zip(given, kept, strict=True):
            yield from _missing(item, kept_item, path)
    else:
        yield path
