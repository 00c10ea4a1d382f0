"""Asks the file tracker which of a rule's files are new, and reports those that it leaves alone."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from guzzle_magic.errors import DataError, GuzzleError
from guzzle_magic.ingest.file_content import Content, read_content
from guzzle_magic.ingest.file_tracking import Decision, FileTracker, Policy, TrackedSource, Verdict
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.digests import digest
from guzzle_magic.repository.records import Delivery
from guzzle_magic.tail.batches import Arrival
from guzzle_magic.tail.destinations import TailContext, TailDestination
from guzzle_magic.tail.files import CSV, JSON, SMALL_FILE_BYTES, FileVersion
from guzzle_magic.tail.history import History
from guzzle_magic.tail.rules import Rule

_CHANGED = (
    "{} changed after it was loaded, and was left alone."
    " Set OnChangedFile in the rule: append to load it again whole, grow for a log, or skip."
)
_DUPLICATE = "{} is the loaded {} under another name, and was left alone. Set OnDuplicateFile: skip or load."


def policy_of(rule: Rule, destination: TailDestination) -> Policy:
    """The tracker's settings. A known name is a new file if loaded files are removed, or loads replace the table."""
    setting = rule.on_changed_file
    takes_new = rule.dest.replaces or (rule.removes_loaded_files and destination.loads_in_place(rule))
    on_duplicate = "load" if rule.dest.replaces or setting == "append" else "skip" if setting == "skip" else None
    return Policy(
        None if setting == "skip" else setting or ("append" if takes_new else None),
        rule.on_duplicate_file or on_duplicate,  # type: ignore[arg-type]
        follows_growth=True,
    )


class RuleFiles(TrackedSource):
    """One rule's files, as the file tracker sees them. A subclass says which of them have been loaded."""

    def __init__(self, tail: TailContext, destination: TailDestination, rule: Rule) -> None:
        self._storage, self._destination, self._rule = tail.storage, destination, rule
        self._files: dict[str, FileVersion] = {}

    def offer(self, file: FileVersion) -> SourceFile:
        self._files[file.url] = file
        return self._storage.source_file(file)

    def find(self, path: str) -> SourceFile | None:
        found = self._storage.at(path).find(path)
        return found and self._storage.source_file(found)

    def has_rows(self, file: SourceFile) -> bool:
        """Whether there is more than a header. Files without rows are never duplicates of each other."""
        try:
            with file.open() as content:
                lines = content.read(SMALL_FILE_BYTES).strip(b"[] \r\n").splitlines()
        except OSError:
            return True
        return len(lines) > (self._format(file) == CSV)

    def can_continue(self, file: SourceFile) -> bool:
        is_lines = self._format(file) in (CSV, JSON) and "://" not in file.location and not self._rule.dest.replaces
        return is_lines and self._destination.can_continue(self._rule, self._files[file.location])

    def _format(self, file: SourceFile) -> str:
        return self._files[file.location].format or self._rule.dest.source_format or CSV


class _InHistory(RuleFiles):
    def __init__(self, tail: TailContext, destination: TailDestination, rule: Rule, history: History) -> None:
        super().__init__(tail, destination, rule)
        self._deliveries, self._scope = history.deliveries, destination.scope(rule)
        self.contents: dict[str, Content] = {}

    def read(self, file: FileVersion) -> SourceFile:
        """Notes the file's digest. An object has one already, and a corrupt archive is hashed as it is stored."""
        source = self.offer(file)
        try:
            self.contents[file.url] = (
                Content(file.checksum, file.size, file.head) if file.checksum else read_content(source)
            )
        except DataError:
            self.contents[file.url] = read_content(replace(source, open=source.open_packed or source.open))
        return source

    def content(self, file: SourceFile) -> Content:
        return self.contents[file.location]

    def at_paths(self, paths: Collection[str]) -> Iterable[Delivery]:
        return self._deliveries.having(self._scope, "path", paths)

    def with_heads(self, heads: Collection[str]) -> Iterable[Delivery]:
        return self._deliveries.having(self._scope, "head", heads)


class NewFileFilter:
    """Picks the arrivals that need loading, and reports the changed files and duplicates among the others."""

    def __init__(self, tail: TailContext, destination: TailDestination, history: History) -> None:
        self._tail, self._destination, self._history = tail, destination, history
        self._place = tail.storage.at(tail.source)
        self._left_alone: dict[str, int] = {}
        self._undecided: list[tuple[Arrival, str | None]] = []
        """Changed files, and duplicates with the paths of their originals."""

    def due(self, arrivals: list[Arrival]) -> list[Arrival]:
        """The arrivals that need loading, with their checksums. All must have the same rule."""
        rule, by_url = arrivals[0].rule, {arrival.file.url: arrival for arrival in arrivals}
        listed = dict(by_url)
        tracked, offers = _InHistory(self._tail, self._destination, rule, self._history), []
        for arrival in (one for one in arrivals if self._left_alone.get(one.file.url) != one.file.modified_ns):
            try:
                if file := self._place.as_listed(arrival.file):
                    picked_by = digest([arrival.table, arrival.values]) if rule.varies_by_file else None
                    file = file._replace(picked_by=picked_by, is_archived=rule.removes_loaded_files)
                    offers.append((tracked.read(file), file.delivery(file.url, with_content=False)))
                    by_url[file.url] = arrival._replace(file=file)
            except GuzzleError as error:
                self._refuse(arrival.file, str(error))
        found: dict[Verdict, list[Arrival]] = defaultdict(list)
        for decision in FileTracker(tracked, policy_of(rule, self._destination)).decide(offers):
            arrival, old = by_url[decision.file.location], decision.earlier
            verdict = self._corrected_verdict(arrival.file, decision)
            file = arrival.file.as_decided(decision.delivery, is_successor=old is not None)
            found[verdict].append(arrival._replace(file=file))
            if verdict in (Verdict.CHANGED, Verdict.HELD):
                self._undecided.append((listed[file.url], old.path if old and verdict is Verdict.HELD else None))
        loaded, copies = ([one.file for one in found[verdict]] for verdict in (Verdict.LOADED, Verdict.COPY))
        self._history.pass_over(self._destination.scope(rule), loaded, copies)
        return found[Verdict.NEW]

    def take_undecided(self) -> list[Arrival]:
        doubtful, self._undecided = self._undecided, []
        return [arrival for arrival, _ in doubtful]

    def report_undecided(self) -> None:
        doubtful, self._undecided = self._undecided, []
        for arrival, original in doubtful:
            self.leave_alone(arrival.rule, arrival.file, original)

    def leave_alone(self, rule: Rule, file: FileVersion, original: str | None) -> None:
        """Reports a duplicate of `original`, or else a changed file."""
        if original:
            self._refuse(file, _DUPLICATE.format(file.url, original))
        elif rule.on_changed_file == "skip":
            self._history.pass_over(self._destination.scope(rule), [file])
        else:
            self._refuse(file, _CHANGED.format(file.url))

    def _corrected_verdict(self, file: FileVersion, decision: Decision) -> Verdict:
        """Corrects the tracker's verdict for links to loaded files, and for files in BqTail's own history."""
        old = decision.earlier
        if decision.verdict is Verdict.HELD and old and old.path != file.url:
            return Verdict.LOADED if os.path.realpath(old.path) == os.path.realpath(file.url) else Verdict.HELD
        if old is None and (is_same := self._history.by_bqtail(file)) is not None:
            return Verdict.COPY if is_same else Verdict.CHANGED
        return decision.verdict

    def _refuse(self, file: FileVersion, why: str) -> None:
        self._left_alone[file.url] = file.modified_ns
        self._tail.report.refuse(why)
