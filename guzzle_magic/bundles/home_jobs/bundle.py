"""Writes a home as a bundle: its jobs for each target, the runner notebooks, our wheel and `conf/`."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guzzle_magic.bundles import yaml_files
from guzzle_magic.bundles.home_jobs.jobs import JobMaker, key_of, title_of
from guzzle_magic.bundles.home_jobs.settings import SETTINGS_FILE, BundleSchedule, HomeSettings, HomeTarget
from guzzle_magic.bundles.output import heading, replace_files, starts_with
from guzzle_magic.bundles.quartz import Quartz
from guzzle_magic.bundles.resources import ROOT_FILE, Document
from guzzle_magic.bundles.schedule_text import in_words
from guzzle_magic.bundles.settings import given
from guzzle_magic.bundles.targets import check_targets, target_sections
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import KeyPath, ReadContext
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.config.yaml_writer import as_portable_yaml
from guzzle_magic.display.blocks import Block, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import ConfigError, ConfigErrors, UsageError, listing, nearest

_WHEEL = b"Wheel-Version: 1.0\nGenerator: guzzle-magic\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
NOTEBOOKS = Path(__file__).with_name("notebooks")
HEADING = heading("jobs")
_HOME_SETTINGS = "conf/guzzle.yml"
_OUR_FOLDERS = ("dist", "homes", "notebooks")

Contexts = Sequence[tuple[Mapping[str, str], Sequence[str]]]
"""Each context of the home, with its stages."""


@dataclass(frozen=True, repr=False)
class JobsBundle(Result):
    folder: str
    targets: list[str]
    jobs: list[dict[str, str]]
    warnings: list[str]

    def blocks(self) -> Iterable[Block]:
        status = "WARNING" if self.warnings else "SUCCESS"
        yield Heading(f"Databricks jobs for {listing(self.targets)}", status, f"written to {self.folder}")
        yield from (Paragraph(f"Warning: {warning}") for warning in self.warnings)
        yield Grid.of(self.jobs)


def write_bundle(home: Home, contexts: Contexts, output: Path, only_target: str | None) -> JobsBundle:
    document = _read_settings(home)
    settings = validate(HomeSettings, document, ReadContext(home.root))
    if only_target not in (None, *settings.targets):
        raise UsageError(
            f"There is no target '{only_target}'.",
            where=SETTINGS_FILE,
            cure=nearest(str(only_target), settings.targets),
        )
    targets = {name: target for name, target in settings.targets.items() if only_target in (None, name)}
    warnings = check_targets(targets, bundles=1)
    if mistakes := [*_schedule_mistakes(home, settings, contexts), *_other_mistakes(home, settings, targets)]:
        raise ConfigErrors([problem_at(document, path, message) for path, message in mistakes])
    entries = _entries(home, settings, contexts)
    wheel_name, wheel = own_wheel()
    files = {f"notebooks/{path.name}": path.read_bytes() for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    files |= {f"dist/{wheel_name}": wheel, ROOT_FILE: _yaml(_root_document(settings.name, targets))}
    for name, target in targets.items():
        environment_name, environment = home.environment(_environment_of(home, name, target))
        driver = ["psycopg[binary]"] if _repository(home, target).get("url") else []
        maker = JobMaker(
            settings.name,
            f"${{workspace.file_path}}/homes/{name}",
            environment_name,
            environment.timezone,
            target.compute,
            f"../dist/{wheel_name}",
            [*driver, *settings.dependencies],
        )
        jobs = {key_of(entry): maker.job(entry) for entry in entries}
        files[f"resources/{name}.yml"] = _yaml({"targets": {name: {"resources": {"jobs": jobs}}}})
        files |= {f"homes/{name}/{path}": data for path, data in _home_files(home, settings, target).items()}
        mapped = [mapping.physical_endpoint for mapping in environment.endpoint_mapping.values()]
        if local := _local_endpoints(home, mapped or list(home.files(Folder.PHYSICAL_ENDPOINT))):
            warnings.append(
                f"In {name}, the endpoints {listing(local)} have a path inside the home, whose data is not uploaded."
                " On Databricks, read files from /Volumes and leave out a Delta endpoint's path."
            )
    _write(output / settings.name, files)
    return JobsBundle(str(output / settings.name), list(targets), [_summary(entry) for entry in entries], warnings)


def _read_settings(home: Home) -> Section:
    if not (home.root / SETTINGS_FILE).is_file():
        raise ConfigError(
            "There is no such file. It names the bundle and its targets:\n"
            "    name: shop\n"
            "    targets:\n"
            "      dev: {workspace_host: 'https://...', repository: {schema: main.guzzle}}",
            where=SETTINGS_FILE,
        )
    return home.read(home.root / SETTINGS_FILE)


def _schedule_mistakes(home: Home, settings: HomeSettings, contexts: Contexts) -> Iterator[tuple[KeyPath, str]]:
    keys = set()
    for number, entry in enumerate(settings.schedules):
        here = ("schedules", number)
        for key, name, folder in (("job", entry.job, Folder.JOB), ("job_group", entry.job_group, Folder.JOB_GROUP)):
            if name is not None and not home.path_of(folder, name):
                yield (*here, key), f"There is no {folder.noun} '{name}'. {nearest(name, home.files(folder))}"
        stages = next((stages for context, stages in contexts if context == entry.context), None)
        if entry.context is not None and stages is None:
            yield (*here, "context"), f"There is no such context. There are: {listing(dict(c) for c, _ in contexts)}."
        for stage in entry.stages:
            if stages and stage not in stages:
                yield (*here, "stages"), f"The context has no stage '{stage}'. {nearest(stage, stages)}"
        if key_of(entry) in keys:
            yield here, "Another schedule has this name. Give one of them a `name`."
        keys.add(key_of(entry))


def _other_mistakes(
    home: Home, settings: HomeSettings, targets: Mapping[str, HomeTarget]
) -> Iterator[tuple[KeyPath, str]]:
    environments = home.files(Folder.ENVIRONMENT)
    for name, target in targets.items():
        if environments and (chosen := _environment_of(home, name, target)) not in environments:
            yield (
                ("targets", name, "environment"),
                f"There is no environment '{chosen}'. {nearest(chosen, environments)}",
            )
        repository = _repository(home, target)
        if not repository.get("schema") and repository.get("url", "sqlite").startswith("sqlite"):
            yield ("targets", name), "SQLite is not safe on Databricks. Add `repository: {schema: CATALOG.SCHEMA}`."
    for number, path in enumerate(settings.include):
        if not (home.root / path).exists() or home.root not in (home.root / path).resolve().parents:
            yield ("include", number), f"The home has no '{path}'."


def _environment_of(home: Home, name: str, target: HomeTarget) -> str:
    environments = home.files(Folder.ENVIRONMENT)
    return target.environment or (next(iter(environments)) if len(environments) == 1 else name)


def _entries(home: Home, settings: HomeSettings, contexts: Contexts) -> list[BundleSchedule]:
    listed = settings.schedules
    groups = [name for name in home.files(Folder.JOB_GROUP) if all(entry.job_group != name for entry in listed)]
    unlisted = [dict(context) for context, _ in contexts if all(entry.context != context for entry in listed)]
    entries = [
        *listed,
        *(BundleSchedule(job_group=name) for name in groups),
        *(BundleSchedule(context=c) for c in unlisted),
    ]
    if not entries:
        raise ConfigError(
            "The home has no groups or contexts.", cure=f"List jobs under `schedules` in {SETTINGS_FILE}."
        )
    by_key: dict[str, BundleSchedule] = {}
    for entry in entries:
        if (other := by_key.setdefault(key_of(entry), entry)) is not entry:
            raise ConfigError(
                f"'{title_of(entry)}' and '{title_of(other)}' would share one key.",
                where=SETTINGS_FILE,
                cure="List one under `schedules`, with a `name`.",
            )
    return entries


def _root_document(name: str, targets: Mapping[str, HomeTarget]) -> Document:
    sections = target_sections(targets)
    for target, section in sections.items():
        if others := [f"homes/{other}/**" for other in targets if other != target]:
            section["sync"] = {"exclude": others}
    return {"bundle": {"name": name}, "include": ["resources/*.yml"], "targets": sections}


def _home_settings(home: Home) -> dict[str, Any]:
    """conf/guzzle.yml unrendered, so that secrets stay references."""
    return yaml_files.load(home.root / _HOME_SETTINGS) if (home.root / _HOME_SETTINGS).is_file() else {}


def _repository(home: Home, target: HomeTarget) -> dict[str, str]:
    if target.repository:
        return given(url=target.repository.url, schema=target.repository.schema_)
    return given(**_home_settings(home).get("repository") or {})


def _uploaded_paths(home: Home, settings: HomeSettings) -> dict[str, Path]:
    roots = [home.root / name for name in ("conf", *settings.include)]
    paths = {home.relative(path): path for root in roots for path in (root, *sorted(root.rglob("*"))) if path.is_file()}
    return {name: path for name, path in paths.items() if "/." not in f"/{name}"}


def _home_files(home: Home, settings: HomeSettings, target: HomeTarget) -> dict[str, bytes]:
    files = {name: path.read_bytes() for name, path in _uploaded_paths(home, settings).items()}
    return files | {_HOME_SETTINGS: _yaml(_home_settings(home) | {"repository": _repository(home, target)})}


def _local_endpoints(home: Home, names: Iterable[str]) -> list[str]:
    paths = {name: home.document(Folder.PHYSICAL_ENDPOINT, name).get("path") for name in names}
    return [name for name, path in paths.items() if path and not (str(path).startswith(("/", "$")) or ":/" in path)]


def _yaml(document: Document) -> bytes:
    return f"{HEADING}\n{as_portable_yaml(document)}".encode()


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    if any(folder.glob("*")) and not starts_with(folder / ROOT_FILE, HEADING):
        raise ConfigError("The folder holds something else.", where=str(folder), cure="Change `name` or --output-dir.")
    ours = [path for name in _OUR_FOLDERS for path in (folder / name).rglob("*") if path.is_file()]
    ours += [path for path in folder.glob("resources/*.yml") if starts_with(path, HEADING)]
    wanted = {folder / name: content for name, content in files.items()}
    replace_files(wanted, [path for path in ours if path not in wanted])


def _summary(entry: BundleSchedule) -> dict[str, str]:
    runs = "a job" if entry.job else "a group" if entry.job_group else "due batches and their stages"
    return {
        "job": title_of(entry),
        "runs": runs,
        "schedule": in_words(Quartz(entry.schedule)) if entry.schedule else "None",
    }


def own_wheel() -> tuple[str, bytes]:
    """Packs the installed guzzle-magic as a wheel, so that Databricks runs the code that was tried here.

    Returns the file name and content, which are the same for the same code.
    """
    installed = distribution("guzzle-magic")
    files: dict[str, bytes] = {}
    for package in sorted({point.module.partition(".")[0] for point in installed.entry_points}):
        files |= _files_of(package)
    metadata, entry_points = (str(installed.read_text(name)) for name in ("METADATA", "entry_points.txt"))
    # Serverless compute reuses an installed package for as long as its version stays the same.
    digest = hashlib.sha256(_record(files) + entry_points.encode()).hexdigest()[:10]
    version = f"{installed.version.partition('+')[0]}+g{digest}"
    info = f"guzzle_magic-{version}.dist-info"
    files[f"{info}/METADATA"] = re.sub(r"(?m)^Version: .*$", f"Version: {version}", metadata, count=1).encode()
    files |= {f"{info}/entry_points.txt": entry_points.encode(), f"{info}/WHEEL": _WHEEL}
    files[f"{info}/RECORD"] = _record(files) + f"{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return f"guzzle_magic-{version}-py3-none-any.whl", content.getvalue()


def _files_of(package: str) -> dict[str, bytes]:
    spec = find_spec(package)
    assert spec and spec.origin
    folder = Path(spec.origin).parent
    paths = {path.relative_to(folder.parent).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not re.search(r"/(__pycache__|\.)", name)}


def _record(files: dict[str, bytes]) -> bytes:
    def digest(data: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

    return "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items()).encode()
