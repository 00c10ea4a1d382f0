"""A home whose jobs are the real ones, and whose endpoints are all empty folders."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.settings import Environment, HomeConfig
from guzzle_magic.errors import ConfigError
from guzzle_magic.plugins.datastores import Datastore, HoldsTables
from guzzle_magic.plugins.registry import DATASTORES, technology_of
from guzzle_magic.repository.sqlite import FileLocks, SqliteDatabase
from guzzle_magic.repository.store import Store
from guzzle_magic.storage.scratch import folder_in_memory


@dataclass(frozen=True)
class Sandbox(Home):
    folder: Path = field(kw_only=True)

    @cached_property
    def settings(self) -> HomeConfig:
        """Nobody is notified, and no lineage is sent."""
        real = Home(self.root).settings
        return HomeConfig.model_construct(
            default_environment=real.default_environment, default_endpoint=real.default_endpoint
        )

    def environment(self, name: str | None) -> tuple[str, Environment]:
        """A test's tables are all its own."""
        name, environment = super().environment(name)
        return name, environment.model_copy(update={"defer": None})

    def document(self, folder: Folder, name: str) -> Section:
        real = super().document(folder, name)
        if folder is not Folder.PHYSICAL_ENDPOINT:
            return real
        stand_in = Section(real.place)
        for key, value in self._stand_in(name, real).items():
            stand_in.put(key, value, real.place)
        return stand_in

    def _stand_in(self, name: str, real: Section) -> dict[str, str]:
        kind: type[Datastore] = DATASTORES.load(technology_of(real))
        if kind.holds_files:
            return {"technology": "file", "path": str(self.folder / "files" / name)}
        if not issubclass(kind, HoldsTables):
            raise ConfigError(
                f"A test cannot stand in for an endpoint of technology '{real['technology']}'.",
                where=real.place.file,
                cure="Only files, Delta tables and databases have fixtures.",
            )
        # Endpoints with the same path or URL share a folder.
        place = hashlib.sha256(repr((real.get("path"), real.get("url"))).encode()).hexdigest()[:8]
        naming = {key: real[key] for key in ("database", "catalog") if key in real}
        return {"technology": "delta", "path": str(self.folder / place), **naming}


@cache
def scratch_repository() -> Store:
    """One repository for all tests. State is kept by table, and each test has its own tables."""
    folder = folder_in_memory() / "job-tests"
    folder.mkdir()
    return Store(SqliteDatabase(folder / "repository.db", "the tests' repository"), FileLocks(folder))
