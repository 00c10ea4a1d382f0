"""The files that are loaded together, and how far their load has come."""

from __future__ import annotations

import hashlib
import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from guzzle_magic.system.garbage_collection import without_collecting_garbage
from guzzle_magic.tail.files import CSV, FileVersion
from guzzle_magic.tail.rules import Rule, SourceFormat
from guzzle_magic.tail.tables import TableId
from guzzle_magic.tail.variables import RuleVariables

MOST_SHARED_FILES = 10_000
MOST_SHARED_BYTES = 2**30

Fault = Literal["corrupted", "invalid_schema"]


@dataclass
class TailBatch:
    """Saved before anything is written, so that after a crash the same files are tried under the same id."""

    id: str
    scope: str
    table: str
    format: SourceFormat
    files: list[FileVersion]
    stage: Literal["claimed", "prepared", "loaded"] = "claimed"
    refused: dict[str, tuple[Fault, str]] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    """Files that vanished or changed before they were read. A later scan finds what is there."""
    changed: list[str] = field(default_factory=list)
    """Files of which the table holds another version, though the history did not know."""
    duplicates: dict[str, str] = field(default_factory=dict)
    """Files whose bytes the table holds from another path, though the history did not know."""
    rows: int = 0
    rejects: int = 0
    is_repeat: bool = False
    """The destination already had all its rows, though the history had no record of them."""
    marks: dict[str, str] = field(default_factory=dict)
    """Each table's fingerprint after the load."""
    steps_done: list[str] = field(default_factory=list)
    group: str = ""
    """Its $GroupID, if the rule has groups."""
    project: str = ""
    """The Google Cloud project that runs its jobs. A job's id is unique only within one project."""

    @property
    def good_files(self) -> list[FileVersion]:
        left_out = {*self.refused, *self.dropped, *self.changed, *self.duplicates}
        return [file for file in self.files if file.url not in left_out]

    @property
    def bad_files(self) -> list[FileVersion]:
        return [file for file in self.files if file.url in self.refused]

    def state_as_text(self) -> str:
        """All but the files, which are many and never change."""
        return json.dumps({name: value for name, value in vars(self).items() if name != "files"})

    @classmethod
    def from_texts(cls, state: str, files: str) -> TailBatch:
        return cls(**json.loads(state), files=[FileVersion(*file) for file in json.loads(files)])


class Arrival(NamedTuple):
    """A file that matches a rule, with the table that it goes to."""

    file: FileVersion
    rule: Rule
    table: str
    values: tuple[str, ...]
    """The values of the rule's `$` expressions. Files share a load only if these are equal."""

    @classmethod
    def of(cls, file: FileVersion, rule: Rule) -> Arrival:
        dest = rule.dest
        if not rule.varies_by_file:
            return cls(file, rule, dest.table, ())
        variables = variables_of(rule, file)
        values = [variables.in_sql(sql) for sql in dest.expressions()]
        values += [variables.in_text(name) for name in dest.other_tables()]
        values += [variables.in_text(one.expression) for one in dest.parameters]
        values += [variables.in_path(action.request.dest_url) for _, action in rule.actions()]
        if rule.batch and rule.batch.use_pattern_hash:
            values += [value for name, value in variables.values.items() if name.isdigit()]
        return cls(file, rule, str(table_of(rule, dest.table, variables)), tuple(values))

    @property
    def window(self) -> int | None:
        return self.file.modified_ns // self.rule.batch.window_ns if self.rule.batch else None

    @property
    def closes_ns(self) -> int:
        return (self.window + 1) * self.rule.batch.window_ns if self.rule.batch and self.window is not None else 0


def variables_of(rule: Rule, file: FileVersion, group: str = "") -> RuleVariables:
    return RuleVariables.of_file(rule, file.url, file.path, file.modified_ns, group)


def table_of(rule: Rule, name: str, variables: RuleVariables) -> TableId:
    """A table that the rule loads, with its partition."""
    table = TableId.parse(variables.in_text(name))
    partition = variables.in_text(rule.dest.partition)
    return TableId.parse(str(replace(table, partition=partition))) if partition else table


@without_collecting_garbage()
def group_into_loads(arrivals: Iterable[Arrival]) -> list[list[Arrival]]:
    """The loads to make, oldest first."""
    streams: dict[object, dict[object, list[Arrival]]] = defaultdict(lambda: defaultdict(list))
    for arrival in sorted(arrivals, key=lambda arrival: (arrival.file.modified_ns, arrival.file.url)):
        file, rule = arrival.file, arrival.rule
        spans_folders = rule.can_share_loads or (rule.batch and rule.batch.multi_path)
        stream = (id(rule), arrival.table, arrival.values, file.ending, spans_folders or posixpath.dirname(file.url))
        streams[stream][arrival.window if rule.batch else file.url].append(arrival)
    loads = [load for windows in streams.values() for load in _merged_windows(windows.values())]
    return sorted(loads, key=lambda load: load[-1].file.modified_ns)


def new_batch(scope: str, arrivals: list[Arrival], group: str = "") -> TailBatch:
    first, files = arrivals[0], [arrival.file for arrival in arrivals]
    rule = first.rule
    table = str(table_of(rule, rule.dest.table, variables_of(rule, first.file, group))) if group else first.table
    identity = repr([scope, table, [(file.url, file.size, file.modified_ns) for file in files]])
    format_ = first.file.format or rule.dest.source_format or CSV
    return TailBatch(hashlib.sha256(identity.encode()).hexdigest()[:20], scope, table, format_, files, group=group)


def _merged_windows(windows: Iterable[list[Arrival]]) -> Iterator[list[Arrival]]:
    """Merges windows into fewer, larger loads, where that gives the same result as separate loads."""
    load: list[Arrival] = []
    size = 0
    for window in windows:
        added = sum(arrival.file.size for arrival in window)
        has_room = len(load) + len(window) <= MOST_SHARED_FILES and size + added <= MOST_SHARED_BYTES
        if load and not (window[0].rule.can_share_loads and has_room):
            yield load
            load, size = [], 0
        load += window
        size += added
    yield load
