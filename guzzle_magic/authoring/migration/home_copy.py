"""Converts each file into a copy of the home, and validates it there."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.authoring.editing.written_secrets import HomeSecrets
from guzzle_magic.authoring.editing.yaml_text import rewritten
from guzzle_magic.authoring.migration.drafts import MigratedFile, section_of
from guzzle_magic.authoring.migration.jobs import convert_job, refer_to_job_secrets, unsupported_expressions
from guzzle_magic.authoring.migration.report import FileReport, Migration
from guzzle_magic.config.documents import Section, changing_texts
from guzzle_magic.config.home import SUFFIXES, Home
from guzzle_magic.config.model import Model
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import ConfigError, GuzzleError, UsageError
from guzzle_magic.jobs.job_files import job_document
from guzzle_magic.plugins.registry import technology_of
from guzzle_magic.storage.scratch import scratch_folder
from guzzle_magic.system.garbage_collection import without_collecting_garbage

_TECHNOLOGIES = {"hive": "delta", "azuresql": "jdbc"}
_KEYS = {"jdbc_url": "url", "driver_class": "driver"}
_COPIED = [
    *("settings", "atlas", "compute", "logical_endpoint", "environment", "endpoint"),
    *("job", "job_group", "contexts"),
]


@dataclass(frozen=True)
class MigrationOptions:
    lake: str | None = None
    drops_columns: bool = False


def migrate(old: Home, target: Path | None, options: MigrationOptions) -> Migration:
    if target and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError("The target is not an empty folder.", where=str(target), cure="Name a new one.")
    if target and target.is_relative_to(old.root / "conf"):
        raise UsageError("The target lies inside the old home's conf folder.", cure="Name a folder outside it.")
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder, without_collecting_garbage():
        copy = _Copy(old, Home(Path(folder)), options)
        entries = list(copy.entries())
        try:
            if target:
                shutil.copytree(Path(folder, "conf"), target / "conf")
                (target / ".gitignore").write_text(".guzzle/\n")
        except OSError as error:
            raise GuzzleError(f"The copy cannot be written: {error}", where=str(target)) from error
    copied = {old.root / entry.file for entry in entries}
    left = sorted(
        old.relative(path) for path in (old.root / "conf").rglob("*") if path.is_file() and path not in copied
    )
    return Migration(entries, left, str(target) if target else None)


class _Copy:
    def __init__(self, old: Home, new: Home, options: MigrationOptions) -> None:
        self._old, self._new, self._options = old, new, options
        self._secrets = HomeSecrets(old)
        self._drafts: dict[tuple[str, str], MigratedFile] = {}
        paths = {(kind, name): KINDS[kind].path(old, name) for kind in _COPIED for name in KINDS[kind].names(old)}
        self._paths = {key: path for key, path in paths.items() if path.suffix in SUFFIXES}
        if not self._paths:
            raise UsageError("This home has no jobs, endpoints or settings.", where=str(old.root))

    def entries(self) -> Iterator[FileReport]:
        for (kind, name), path in self._paths.items():
            self._drafts[kind, name] = self._write(KINDS[kind], name, path)
        parents = {_parent_of(draft) for (kind, _), draft in self._drafts.items() if kind == "job"}
        for (kind, name), draft in self._drafts.items():
            with suppress(ConfigError):  # An unreadable file was reported above.
                document = self._new.read(self._new.root / self._old.relative(self._paths[kind, name]))
                problems = KINDS[kind].problems(self._new, name, document)
                is_template = kind == "job" and name in parents
                draft.obstacles += [p for p in problems if not (is_template and getattr(p, "is_missing_key", False))]
        for (kind, name), draft in self._drafts.items():
            changes, obstacles = list(draft.changes), list(draft.obstacles)
            for label, other in self._dependencies(name) if kind == "job" else ():
                changes += [f"{label} changed. {change}" for change in other.changes[:1]]
                obstacles += [f"{label} is unsupported."] * bool(other.obstacles)
            yield FileReport(kind, name, self._old.relative(self._paths[kind, name]), changes, obstacles)

    def _write(self, kind: Kind, name: str, path: Path) -> MigratedFile:
        file = self._old.relative(path)
        try:
            document = self._old.read(path)
        except ConfigError as error:
            return MigratedFile(name, {}, obstacles=[f"{error} It was not copied."])
        draft = MigratedFile.of(name if kind.folder else path.stem, document)
        if kind.name != "job":
            self._convert(kind, draft)
        else:
            refer_to_job_secrets(draft)
            # A job that is too malformed to convert is copied as it is, and validation says what is wrong.
            with suppress(GuzzleError, AttributeError, TypeError):
                job = job_document(self._old, name)
                model = kind.model_for(self._old, job)
                convert_job(draft, job, model, drops_columns=self._options.drops_columns)
        try:
            text = rewritten(path.read_text(encoding="utf-8-sig"), draft.values, file)
        except ConfigError:  # Its layout cannot be kept.
            text = as_yaml(draft.values)
        self._new.write(self._new.root / file, text)
        return draft

    def _convert(self, kind: Kind, draft: MigratedFile) -> None:
        if kind.name == "endpoint":
            convert_physical(draft, self._options.lake)
        elif kind.name == "logical_endpoint":
            convert_logical(draft)
        elif kind.name == "contexts":
            _leave_out_empty_contexts(draft)
        model = kind.model_for(self._old, draft.values)
        # An unsupported file keeps its keys, as a guide for rewriting it.
        if not draft.obstacles and (kind.name != "endpoint" or model is not kind.base_model):
            _leave_out_unknown(draft, kind, model)
        if kind.name != "contexts":
            draft.refer_to_secrets(draft.values, list(draft.values), self._secrets.search_for(kind, draft.values))
        if kind.name in ("job_group", "environment"):
            draft.obstacles += dict.fromkeys(unsupported_expressions(draft.values))

    def _dependencies(self, name: str) -> Iterator[tuple[str, MigratedFile]]:
        if parent := self._drafts.get(("job", _parent_of(self._drafts["job", name]))):
            yield f"The job {parent.name}, which it imports,", parent
        with suppress(GuzzleError):
            for physical in self._physical_endpoints(job_document(self._new, name)):
                if endpoint := self._drafts.get(("endpoint", physical)):
                    yield f"The endpoint {physical}", endpoint

    def _physical_endpoints(self, job: Section) -> list[str]:
        """The physical endpoints that the job uses in any environment."""
        named: list[str] = []

        def note(key: str, text: str) -> str:
            named.extend([text] * (key == "endpoint"))
            return text

        changing_texts(job, note)
        environments = [draft for (kind, _), draft in self._drafts.items() if kind == "environment"]
        mapped = (
            each.section("endpoint_mapping", name).get("physical_endpoint") for each in environments for name in named
        )
        return sorted({*named, *filter(None, mapped)})


def _parent_of(job: MigratedFile) -> str:
    return str(section_of(job.values, "import").get("parent", job.values.get("import")))


def _leave_out_unknown(draft: MigratedFile, kind: Kind, model: type[Model]) -> None:
    """Drops unknown keys. In groups, contexts and environments they could affect jobs, so only empty ones go."""
    paths = list(draft.unknown_keys(model))
    if kind.name in ("job_group", "contexts", "environment"):
        paths = [path for path in paths if draft.section(*path[:-1])[path[-1]] in ("false", "", [], {})]
    draft.leave_out(paths, "not used here")


def _leave_out_empty_contexts(draft: MigratedFile) -> None:
    contexts = draft.section("context_stage_mappings")
    idle = [
        ("context_stage_mappings", n) for n in reversed(range(len(contexts))) if not section_of(contexts, n, "stages")
    ]
    draft.leave_out([*idle] if isinstance(contexts, list) else [], "a context without stages runs nothing")


def convert_logical(draft: MigratedFile) -> None:
    if technology := _TECHNOLOGIES.get(technology_of(draft.values)):
        draft.values["technology"] = technology


def convert_physical(draft: MigratedFile, lake: str | None) -> None:
    """`lake` is a folder for the tables that would otherwise be in Spark's catalog."""
    values, technology = draft.values, technology_of(draft.values)
    if technology in ("hive", "delta"):
        values["technology"] = "delta"
        if technology == "hive":
            draft.changes.append(
                "Convert its Hive tables to Delta, where a processing job's overwrite replaces every partition."
            )
        if lake and "path" not in values:
            values["path"] = lake
            draft.changes.append(f"Its tables are kept under {lake}.")
    elif "jdbc_url" in values:
        draft.values = {_KEYS.get(key, key): value for key, value in values.items()} | {"technology": "jdbc"}
        draft.changes.append("It is reached through SQLAlchemy, so install the database's Python driver.")
    elif technology == "file":
        _convert_folder(draft)


def _convert_folder(draft: MigratedFile) -> None:
    kind, path = str(draft.values.get("type", "lfs")).lower(), str(draft.values.get("path", ""))
    if kind == "dbfs" and not path.startswith(("/dbfs/", "/Volumes/")):
        draft.values["path"] = f"/dbfs/{path.removeprefix('dbfs:').lstrip('/')}"
        draft.changes.append(f"DBFS is read through its mount, at {draft.values['path']}.")
    elif kind not in ("lfs", "dbfs") and not path.startswith(("s3://", "abfss://", "gs://")):
        draft.obstacles.append(
            f"Storage of the type '{kind}' needs a `path` that is a mounted folder, or an s3://, abfss:// or gs:// URL."
        )
