"""Finds the home folder and the files in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from guzzle_magic.config.code_files import CODE_SUFFIXES, parse_code
from guzzle_magic.config.documents import FilePosition, Section, parse_document, read_text
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.parameters import Layer, Parameters
from guzzle_magic.config.settings import Environment, HomeConfig
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import ConfigError, UsageError, listing, nearest
from guzzle_magic.storage.atomic_writes import write_files

if TYPE_CHECKING:
    from guzzle_magic.sql.functions import Functions

FUNCTIONS_FOLDER = "conf/default/functions"
SUFFIXES = (".yml", ".yaml")
JOB_SUFFIXES = (*SUFFIXES, *CODE_SUFFIXES)
POINTER = ".guzzle-home"
"""A file that names the home to use from its folder."""
NEW = "new"
"""The revision of a file that does not exist."""


class Folder(Enum):
    JOB = "conf/default/jobs"
    JOB_GROUP = "conf/default/batch-config/job-groups"
    LOGICAL_ENDPOINT = "conf/default/logical-endpoints"
    PHYSICAL_ENDPOINT = "conf/instance/physical-endpoints"
    ENVIRONMENT = "conf/instance/environments"
    COMPUTE = "conf/instance/spark"
    JOB_TEST = "conf/default/tests"
    SCHEDULE = "conf/schedules"
    UPLOAD_TEMPLATE = "conf/uploads"

    @property
    def noun(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Home:
    root: Path
    is_served: bool = field(default=False, kw_only=True)
    """Whether the caller came through the REST API, and so may have no access to these files."""

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None) -> Home:
        if given := given or os.environ.get("GUZZLE_HOME"):
            root = Path(given).expanduser().resolve()
            if not (root / "conf").is_dir():
                raise UsageError(
                    "This is not a home: it has no conf folder.",
                    where=str(root),
                    cure=f"Make one with `guzzle init home {given}`.",
                )
            return cls(root)
        for root in (Path.cwd(), *Path.cwd().parents):
            if (root / "conf").is_dir():
                return cls(root.resolve())
            if (root / POINTER).is_file():
                return cls.find(root / read_text(root / POINTER, str(root / POINTER)).strip())
        raise UsageError(
            "No home was found: there is no conf folder here or above.",
            cure="Use `guzzle open home DIR`, --home DIR or GUZZLE_HOME, or make one with `guzzle init home` or"
            " `guzzle demo`.",
        )

    @classmethod
    def new(cls, given: str | os.PathLike[str]) -> Home:
        """A place for a home. Inside another, the same command would find different homes from different folders."""
        root = Path(given).expanduser().resolve()
        outer = next((folder for folder in root.parents if (folder / Folder.PHYSICAL_ENDPOINT.value).is_dir()), None)
        if outer and not (root / "conf").exists():
            raise UsageError(f"This folder lies inside the home {outer}.", where=str(root), cure="Name one outside it.")
        return cls(root)

    @property
    def state_folder(self) -> Path:
        return self.root / ".guzzle"

    @cached_property
    def settings(self) -> HomeConfig:
        path = self.root / "conf/guzzle.yml"
        document = self.read(path) if path.exists() else Section(FilePosition("conf/guzzle.yml"))
        return validate(HomeConfig, document, ReadContext(self.root, Parameters([Layer("conf/guzzle.yml", {})])))

    def files(self, folder: Folder) -> dict[str, Path]:
        if folder is Folder.JOB:
            return {name: self._only(paths) for name, paths in sorted(self._list_jobs().items())}
        paths = (path for path in (self.root / folder.value).glob("[!.]*") if path.suffix in SUFFIXES)
        ending = "-endpoints" if folder is Folder.ENVIRONMENT else ""
        found: dict[str, Path] = {}
        for name, path in sorted((path.stem.removesuffix(ending), path) for path in paths):
            if found.setdefault(name, path) != path:
                raise self._duplicate_name(found[name], path)
        return found

    def path_of(self, folder: Folder, name: str) -> Path | None:
        if folder is Folder.ENVIRONMENT:
            return self.files(folder).get(name)
        if folder is Folder.JOB:
            paths = self._job_paths.get(name)
            if not paths or not all(map(os.path.isfile, paths)):
                paths = self._list_jobs().get(name)
            return self._only(paths) if paths else None
        # A run looks for a dozen files, and pathlib would take a twentieth of a small one's time.
        candidates = (os.path.join(self.root, folder.value, name + suffix) for suffix in SUFFIXES)
        found = [Path(path) for path in candidates if is_plain_name(name) and os.path.isfile(path)]
        if len(found) > 1:
            raise self._duplicate_name(*found[:2])
        return next(iter(found), None)

    @cached_property
    def _job_paths(self) -> dict[str, list[str]]:
        """The latest listing, which spares a walk through the subfolders for each job."""
        return {}

    def _list_jobs(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, path in _files_below(str(self.root / Folder.JOB.value)):
            found.setdefault(name, []).append(path)
        self._job_paths.update(found)
        return found

    def _only(self, paths: list[str]) -> Path:
        if paths[1:]:
            in_order = sorted(map(Path, paths), key=lambda path: (path.parent, JOB_SUFFIXES.index(path.suffix)))
            raise self._duplicate_name(*in_order[:2])
        return Path(paths[0])

    def _duplicate_name(self, one: Path, other: Path) -> ConfigError:
        duplicate = f"{other.name} beside it" if one.parent == other.parent else self.relative(other)
        return ConfigError(f"{duplicate} has the same name.", where=self.relative(one), cure="Keep one.")

    @cached_property
    def default_endpoint(self) -> str:
        """Where a `.sql` or `.py` job reads and writes, unless its header says otherwise."""
        if self.settings.default_endpoint:
            return self.settings.default_endpoint
        if len(names := self.distinct_delta_endpoints) == 1:
            return names[0]
        found = f"the Delta endpoints {listing(names)}" if names else "no Delta endpoint"
        raise ConfigError(f"This home has {found}.", cure="Set default_endpoint in conf/guzzle.yml.")

    @cached_property
    def delta_endpoints(self) -> set[str]:
        """The logical and physical names that stand for Delta tables in some environment."""
        return {name for name, _ in self._delta_mappings}

    @property
    def distinct_delta_endpoints(self) -> list[str]:
        """A physical endpoint that an environment maps counts only under its logical name."""
        mapped = {physical for logical, physical in self._delta_mappings if logical != physical}
        return sorted(self.delta_endpoints - mapped)

    @cached_property
    def _delta_mappings(self) -> set[tuple[str, str]]:
        physical = {
            name
            for name, path in self.files(Folder.PHYSICAL_ENDPOINT).items()
            if str(self.read(path).get("technology")).lower() == "delta"
        }
        return {(name, name) for name in physical} | {
            (logical, endpoint.physical_endpoint)
            for name in self.files(Folder.ENVIRONMENT)
            for logical, endpoint in self.environment(name)[1].endpoint_mapping.items()
            if endpoint.physical_endpoint in physical
        }

    @cached_property
    def function_files(self) -> list[Path]:
        return sorted(
            Path(path) for _, path in _files_below(str(self.root / FUNCTIONS_FOLDER)) if path.endswith(".sql")
        )

    @cached_property
    def functions(self) -> Functions:
        from guzzle_magic.sql.functions import Functions, functions_in  # The SQL parser is slow to load.

        files = {self.relative(path): path for path in self.function_files}
        return Functions([found for file, path in files.items() for found in functions_in(read_text(path, file), file)])

    def present_name(self, job: str) -> str:
        """What the job that a run or load names is called now."""
        successor = self.settings.former_names.successor("job", job)
        return successor if successor and not self.path_of(Folder.JOB, job) else job

    def state_name(self, job: str) -> str:
        """The name under which the job's loads are recorded: the first that it had."""
        former = self.settings.former_names
        if (other := former.successor("job", job)) and self.path_of(Folder.JOB, other):
            raise ConfigError(
                f"The job {other} was once called {job}, and two jobs cannot share the load state of one name.",
                cure=f"Give {job} another name.",
            )
        return former.first("job", job)

    def require(self, folder: Folder, name: str) -> Path:
        if (path := self.path_of(folder, name)) is None:
            cure = nearest(name, self.files(folder)) or f"Add {folder.value}/{name}.yml."
            raise UsageError(f"There is no {folder.noun} '{name}'.", cure=cure)
        return path

    def document(self, folder: Folder, name: str) -> Section:
        return self.read(self.require(folder, name))

    def read(self, path: Path) -> Section:
        file = self.relative(path)
        return parse_file(read_text(path, file), file)

    def refers_to(self, parameter: str) -> bool:
        paths = [*self.function_files, *(path for folder in Folder for path in self.files(folder).values())]
        return any(re.search(rf"\$(\{{[^}}]*\b)?{parameter}\b".encode(), path.read_bytes()) for path in paths)

    def write(self, path: Path, text: str) -> None:
        """Replaces a file in one step, so that a run never reads half of it."""
        write_files({path: text.encode()})

    def relative(self, path: str | Path) -> str:
        """A path as it is shown and remembered, so that the home can move."""
        return str(path).removeprefix(f"{self.root}{os.sep}").replace(os.sep, "/")

    def environment(self, name: str | None) -> tuple[str, Environment]:
        """The environment and its name. A home without environments accepts any name."""
        files = self.files(Folder.ENVIRONMENT)
        name = self.settings.default_environment if name is None else name
        if not files:
            return name or "default", Environment()
        if name is None and len(files) > 1:
            cure = "Add environment=NAME, or set default_environment in conf/guzzle.yml."
            raise UsageError(f"This home has the environments {listing(files)}.", cure=cure)
        name = name or next(iter(files))
        return name, self._environment(name, ())

    def _environment(self, name: str, deferring: tuple[str, ...]) -> Environment:
        document = self.document(Folder.ENVIRONMENT, name)
        environment = validate(Environment, document, ReadContext(self.root))
        if other := environment.defer:
            if other not in (known := self.files(Folder.ENVIRONMENT)):
                raise problem_at(document, ("defer",), f"There is no environment '{other}'. {nearest(other, known)}")
            if other in (name, *deferring):
                raise problem_at(document, ("defer",), f"Through '{other}', this environment defers to itself.")
            self._environment(other, (name, *deferring))
        return environment


def parse_file(text: str, file: str) -> Section:
    return parse_code(text, file) if file.endswith(CODE_SUFFIXES) else parse_document(text, file)


def _files_below(folder: str) -> Iterator[tuple[str, str]]:
    """Each YAML or code file's name and path. Subfolders and code files that start with `_` are left out."""
    if not os.path.isdir(folder):
        return
    for entry in list(os.scandir(folder)):
        name = entry.name
        if name.startswith(".") or (name.startswith("_") and not name.endswith(SUFFIXES)):
            continue
        if entry.is_dir():
            yield from _files_below(entry.path)
        elif name.endswith(JOB_SUFFIXES):
            yield name.rpartition(".")[0], entry.path


def is_plain_name(name: str) -> bool:
    fits = 0 < len(name.encode(errors="replace")) <= 200
    return fits and not name.startswith(".") and not any(c in name for c in "/\\\0")
