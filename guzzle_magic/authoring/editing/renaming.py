"""Plans the renaming or deletion of a file, together with the changes to the files that refer to it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, cast, get_args

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.authoring.editing.references import Reference, references_to
from guzzle_magic.authoring.editing.saving import encoded, revision_of
from guzzle_magic.authoring.editing.yaml_text import rewritten
from guzzle_magic.config.code_files import CODE_SUFFIXES, with_header
from guzzle_magic.config.documents import parse_document, read_text
from guzzle_magic.config.former_names import Renamable
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.imports import with_imports
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.consent import Consent, Proposal
from guzzle_magic.errors import UsageError, listing
from guzzle_magic.orchestration.batch_contexts import split_names
from guzzle_magic.storage.atomic_writes import delete_files, write_files
from guzzle_magic.storage.local_files import file_errors

# The name is written into other files as it is, so it must need no quotes there.
_SAFE_NAME = re.compile(r"(?!null$)[^\W_]([\w. -]*\w)?")
_ENDPOINT_FOLDERS = (Folder.LOGICAL_ENDPOINT, Folder.PHYSICAL_ENDPOINT)


@dataclass
class FileChanges:
    home: Home
    question: str
    texts: dict[Path, str] = field(default_factory=dict)
    moves: dict[Path, Path] = field(default_factory=dict)
    deletions: list[Path] = field(default_factory=list)
    references: list[tuple[Reference, str]] = field(default_factory=list)
    """Each with what becomes of it."""
    notes: list[str] = field(default_factory=list)

    def text_of(self, path: Path) -> str:
        if path in self.texts:
            return self.texts[path]
        return read_text(path, self.home.relative(path)) if path.exists() else ""

    def carry_out(self, consent: Consent) -> None:
        touched = sorted({*self.texts, *self.moves, *self.deletions, *(one.path for one, _ in self.references)})
        facts = {self.home.relative(path): revision_of(path) for path in touched}
        consent.require(Proposal(self.question, self._details(), facts))
        write_files({path: encoded(path, text) for path, text in self.texts.items()})
        for old, new in self.moves.items():
            with file_errors("renamed", self.home.relative(old)):
                old.rename(new)
        delete_files(self.deletions)

    def _details(self) -> list[Block]:
        shown = self.home.relative
        files = [[shown(old), f"renamed to {new.name}"] for old, new in self.moves.items()]
        files += ([shown(path), "deleted"] for path in self.deletions)
        rows = [[f"{shown(one.path)}:{one.line}", one.key, outcome] for one, outcome in self.references]
        references = Grid(["place", "key", "will be"], rows, "What refers to it")
        return [
            Grid(["file", "will be"], files, "Files"),
            references if rows else Paragraph("No other file names it."),
            *map(Paragraph, self.notes),
        ]


def plan_rename(home: Home, kind: Kind, old: str, new: str) -> FileChanges:
    """A logical and a physical endpoint of one name are renamed together, since jobs may mean either by it."""
    assert kind.folder
    home.require(kind.folder, old)
    is_endpoint = kind.folder in _ENDPOINT_FOLDERS
    subject, folders = ("endpoint", _ENDPOINT_FOLDERS) if is_endpoint else (kind.name, (kind.folder,))
    _require_free(home, subject, folders, old, new)
    plan = FileChanges(home, f"Rename the {kind.noun} {old} to {new}?")
    references = _find_references(plan, subject, old)
    plan.references = [(one, "mended") for one in references]
    for path, own in groupby(references, lambda one: one.path):
        text = plan.text_of(path)
        for start in sorted({one.start for one in own}, reverse=True):
            text = text[:start] + new + text[start + len(old) :]
        plan.texts[path] = text
    paths = [path for folder in folders if (path := home.path_of(folder, old))]
    if subject == "job":
        _keep_table(plan, paths[0])
        paths += _tests_named_for(home, old)
    plan.moves = {path: path.with_stem(new) for path in paths}
    if taken := [home.relative(path) for path in plan.moves.values() if path.exists()]:
        raise UsageError(f"{listing(taken)} is in the way.", cure="Choose another name.")
    if subject in get_args(Renamable):
        _remember(plan, cast(Renamable, subject), old, new)
    return plan


def _require_free(home: Home, subject: str, folders: Sequence[Folder], old: str, new: str) -> None:
    def exists(name: str) -> bool:
        return any(home.path_of(folder, name) for folder in folders)

    if not _SAFE_NAME.fullmatch(new) or len(new.encode()) > 200:
        cure = "Use letters, digits, spaces and _ . -, and start with a letter or digit."
        raise UsageError(f"'{new}' cannot be the new name.", cure=cure)
    # An endpoint's name can be in use without a file, as a key of endpoint_mapping.
    if exists(new) or (subject == "endpoint" and _is_mapped(home, new)):
        raise UsageError(f"The name {new} is taken.", cure="Choose another.")
    if subject in get_args(Renamable):
        other = home.settings.former_names.successor(cast(Renamable, subject), new)
        if other and other != old and exists(other):
            raise UsageError(f"{other} was once called {new}, and its history still is.", cure="Choose another name.")


def _is_mapped(home: Home, endpoint: str) -> bool:
    return any(endpoint in home.environment(name)[1].endpoint_mapping for name in home.files(Folder.ENVIRONMENT))


def _find_references(plan: FileChanges, subject: str, name: str) -> list[Reference]:
    references, unreadable = references_to(plan.home, subject, name)
    if unreadable:
        plan.notes.append(f"These files hold the name but cannot be read, and stay as they are: {listing(unreadable)}.")
    return references


def _tests_named_for(home: Home, job: str) -> list[Path]:
    path = home.path_of(Folder.JOB_TEST, job)
    return [path] if path and home.read(path).get("job", job) == job else []


def _keep_table(plan: FileChanges, path: Path) -> None:
    """A code file's table has the file's name, unless its header names one."""

    def naming_table(header: str) -> str:
        values = parse_document(header, path.name)
        target = values.get("target", {})
        properties = {**target.get("properties", {}), "table": path.stem}
        return rewritten(header, {**values, "target": {**target, "properties": properties}}, path.name)

    home = plan.home
    job = with_imports(home.read(path), lambda parent: home.document(Folder.JOB, parent), (path.stem,))
    if "job_config_name" in str(job):
        plan.notes.append("It uses ${job_config_name}, which will have the new name as its value.")
    if path.suffix not in CODE_SUFFIXES or job.get("target", {}).get("properties", {}).keys() & {"table", "path"}:
        return
    if heirs := [one.path.stem for one, _ in plan.references if one.key.startswith("import")]:
        raise UsageError(
            f"To keep its table, its header must name it, and {listing(heirs)} would import that.",
            cure="Give each of these jobs its own `target.properties.table` first, and then this one.",
        )
    plan.texts[path] = with_header(plan.text_of(path), path.name, naming_table)
    plan.notes.append(f"Its table stays {path.stem}, which its header will say.")


def _remember(plan: FileChanges, subject: Renamable, old: str, new: str) -> None:
    home = plan.home
    path, former = KINDS["settings"].path(home, ""), home.settings.former_names
    # An entry that holds the new name belongs to a file that is gone.
    kept = {name: list(earlier) for name, earlier in getattr(former, subject).items() if new not in (name, *earlier)}
    kept.pop(old, None)
    kept[new] = list(dict.fromkeys(former.all_of(subject, old)))
    values = parse_document(text := plan.text_of(path), home.relative(path))
    wanted = {**values, "former_names": {**values.get("former_names", {}), subject: kept}}
    plan.texts[path] = rewritten(text, wanted, home.relative(path))
    plan.notes.append(f"{home.relative(path)} will record the old name, so that load state and past runs are found.")


def plan_deletion(home: Home, kind: Kind, name: str) -> FileChanges:
    """A job leaves its groups, and a group its stages. Any other reference is listed, and left."""
    assert kind.folder
    plan = FileChanges(home, f"Delete the {kind.noun} {name}?", deletions=[home.require(kind.folder, name)])
    subject = "endpoint" if kind.folder in _ENDPOINT_FOLDERS else kind.name
    if subject == "job":
        plan.deletions += _tests_named_for(home, name)
    references = [one for one in _find_references(plan, subject, name) if one.path not in plan.deletions]
    for path, own in groupby(references, lambda one: one.path):
        file = home.relative(path)
        values = parse_document(text := plan.text_of(path), file)
        if subject == "job" and KINDS["job_group"].holds(file) and (jobs := _without_job(values.get("jobs"), name)):
            plan.texts[path] = rewritten(text, {**values, "jobs": jobs}, file)
        elif subject == "job_group" and path == KINDS["contexts"].path(home, ""):
            plan.texts[path] = rewritten(text, _without_group(values, name), file)
        plan.references += ((one, "removed" if path in plan.texts else "left for you to mend") for one in own)
    plan.notes.append("Tables, load state and past runs stay. Only Git can bring a deleted file back.")
    return plan


def _without_job(entries: Any, job: str) -> list[Any]:
    """The group's entries without the job's, and without the dependencies on those."""

    def name_of(entry: Any) -> str:
        return str(next(iter(entry), "") if isinstance(entry, dict) else entry)

    def keys_of(entry: Any) -> dict[str, Any]:
        return keys if isinstance(entry, dict) and isinstance(keys := entry.get(name_of(entry)), dict) else {}

    gone = [entry for entry in _listed(entries) if name_of(entry).strip("+") == job]
    names = {*map(name_of, gone), *(keys_of(entry).get("id", job) for entry in gone)}

    def mended(entry: Any) -> Any:
        keys = keys_of(entry)
        awaited = _listed(keys.get("depends_on"))
        kept = [one for one in awaited if (one.get("job") if isinstance(one, dict) else one) not in names]
        if kept == awaited:
            return entry
        keys = {key: value for key, value in (keys | {"depends_on": kept}).items() if value != []}
        return {name_of(entry): keys} if keys else name_of(entry)

    return [mended(entry) for entry in _listed(entries) if entry not in gone]


def _without_group(value: Any, group: str) -> Any:
    if isinstance(value, list):
        return [_without_group(item, group) for item in value]
    if not isinstance(value, dict):
        return value
    if group in (groups := split_names(value.get("job_groups", []))):
        return value | {"job_groups": [name for name in groups if name != group]}
    return {key: _without_group(item, group) for key, item in value.items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
