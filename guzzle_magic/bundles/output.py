"""Reads earlier output from the output folder, and replaces it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guzzle_magic.bundles import yaml_files
from guzzle_magic.bundles.errors import ConfigurationError, YAMLGenerationError
from guzzle_magic.bundles.layout import Project, earlier_project
from guzzle_magic.bundles.resources import GATEWAYS_FILE, JOBS_FILE, PIPELINES_FILE, REMOVED_FOLDER, ROOT_FILE
from guzzle_magic.bundles.targets import usual_values
from guzzle_magic.errors import GuzzleError, listing
from guzzle_magic.storage.atomic_writes import write_files

_MARK = "# Written by `guzzle bundle"
_GENERATED = (ROOT_FILE, GATEWAYS_FILE, PIPELINES_FILE, JOBS_FILE)
# Matches an ingested object, to cut it down to its destination. That spares the YAML parser 90% of its work.
_USUAL_OBJECT = re.compile(
    r"^( +)- (?:table|report):\n(?:\1    source_\w+: .*\n)+"
    r"\1    destination_catalog: ([\w${}.-]+)\n"
    r"\1    destination_schema: ([\w${}.-]+)\n"
    r"\1    destination_table: ([\w${}.-]+)\n(?:\1    .*\n)*",
    re.MULTILINE,
)


def heading(command: str) -> str:
    """The first line of our files, by which a later run knows that it may remove them."""
    return f"{_MARK} {command}`. Edits are lost when it runs again."


def starts_with(path: Path, text: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(text)) == text.encode()
    return False


@dataclass(frozen=True)
class OutputFolder:
    root: Path
    connector: str

    @property
    def heading(self) -> str:
        return heading(f"generate {self.connector}")

    def _projects(self) -> list[Path]:
        return sorted(path.parent.parent for path in self.root.glob(f"*/{PIPELINES_FILE}"))

    def earlier_projects(self, *, skip_unreadable: bool) -> dict[str, Project]:
        projects = {}
        for folder in self._projects():
            with suppress(*[ConfigurationError] * skip_unreadable):
                projects[folder.name] = _read_project(folder)
        return projects

    def leftovers(self, files: Collection[Path]) -> tuple[list[Path], list[str]]:
        """Our files that the new ones make stale, and warnings about those that are not ours to remove."""
        current = {self.root / path.relative_to(self.root).parts[0] for path in files}
        stale: list[Path] = []
        foreign: list[Path] = []
        others = []
        for folder in self._projects():
            # A project of another connector comes from another table list, and is left alone.
            mark = _MARK if folder in current else self.heading
            if folder not in current and not starts_with(folder / PIPELINES_FILE, mark):
                others.append(folder.name)
                continue
            for path in [folder / ROOT_FILE, *sorted(folder.glob("resources/*.yml"))]:
                if path not in files and path.is_file():
                    is_ours = path.relative_to(folder).as_posix() in _GENERATED
                    (stale if is_ours and starts_with(path, mark) else foreign).append(path)
        stale += filter(Path.is_file, (self.root / REMOVED_FOLDER / folder.name / ROOT_FILE for folder in current))
        warnings = []
        if others:
            warnings.append(f"{self.root} also holds {listing(others)}, from another list or tool, still deployable.")
        if foreign:
            warnings.append(f"These files are not ours, and are still deployable: {listing(foreign)}.")
        return stale, warnings


def _read_project(folder: Path) -> Project:
    try:
        root = yaml_files.load(folder / ROOT_FILE) if (folder / ROOT_FILE).exists() else {}
        definitions: dict[str, Any] = {}
        for path in (folder / GATEWAYS_FILE, folder / PIPELINES_FILE):
            if path.exists():
                text = _USUAL_OBJECT.sub(
                    lambda found: "{}- '{}.{}.{}'\n".format(*found.groups()), yaml_files.read_text(path)
                )
                definitions |= yaml_files.parse(text, path)["resources"]["pipelines"] or {}
        return earlier_project(folder.name, definitions, usual_values(root))
    except (ConfigurationError, LookupError, TypeError, AttributeError, ValueError) as error:
        reason = error.what if isinstance(error, ConfigurationError) else "It does not have the shape of a bundle."
        raise ConfigurationError(
            f"The earlier output cannot be read, so tables might move. {reason}",
            where=str(folder),
            cure="Restore it, or pass --reassign to place every table afresh.",
        ) from error


def replace_files(files: Mapping[Path, bytes], stale: Iterable[Path] = ()) -> None:
    try:
        write_files(files)
    except GuzzleError as error:
        raise YAMLGenerationError(error.what, where=error.where) from error
    for path in stale:
        try:
            path.unlink()
        except OSError as error:
            raise YAMLGenerationError(f"The file cannot be removed: {error.strerror}.", where=str(path)) from error
        with suppress(OSError):
            os.removedirs(path.parent)
