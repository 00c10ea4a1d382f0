"""Finds the files that are due: new, matched by one rule, and no longer being written."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from guzzle_magic.errors import GuzzleError, UsageError, listing
from guzzle_magic.storage.local_files import is_utf_8, marks_of_temporary
from guzzle_magic.tail.batches import Arrival
from guzzle_magic.tail.destinations import TailContext
from guzzle_magic.tail.files import STAGING_FOLDER, FileVersion
from guzzle_magic.tail.history import History
from guzzle_magic.tail.rules import Rule


@dataclass
class Scan:
    ready: list[Arrival] = field(default_factory=list)
    waiting: list[Arrival] = field(default_factory=list)
    seconds_to_settle: float = 0


class Scanner:
    def __init__(self, tail: TailContext, history: History, own_folders: Collection[str]) -> None:
        """Files whose URL starts with one of `own_folders` are the loader's output."""
        self._tail, self._history = tail, history
        self._rules, self._settle_seconds = tail.options.rules, tail.options.settle_seconds
        self._place = tail.storage.at(tail.source)
        self._is_one_file = self._place.find(tail.source) is not None
        if not self._is_one_file and not self._place.is_folder(tail.source):
            raise UsageError("There is no such file or folder.", where=tail.source, cure="Correct -s.")
        self._root = posixpath.dirname(tail.source) if self._is_one_file else tail.source
        self._own_folders = tuple(own for own in own_folders if not f"{self._root}/".startswith(own))
        self._busy: set[str] = set()
        self._unmatched: dict[str, int] = {}
        self._watched_since: dict[FileVersion, float] = {}

    def scan(self, claimed: Mapping[str, bool]) -> Scan:
        """`claimed` maps the files of unfinished batches to whether this run has already reported them."""
        scan, busy, watched = Scan(), set(), {}
        now, is_bucket = time.time(), self._root.startswith("gs://")
        for arrival in self._arrivals():
            file = arrival.file
            busy.add(file.url.rpartition("/")[0])
            if file.url in claimed:
                if not claimed[file.url]:
                    self._tail.report.refuse(f"{file.url} is in a batch that another command began. Run that again.")
                continue
            remaining = 0 if is_bucket else self._settle_seconds - (now - file.modified_ns / 1e9)
            if remaining > 0:  # The file's own time may be ahead of this machine's clock.
                watched[file] = self._watched_since.get(file) or time.monotonic()
                remaining = min(remaining, self._settle_seconds - (time.monotonic() - watched[file]))
                scan.seconds_to_settle = max(scan.seconds_to_settle, remaining)
            is_ready = remaining <= 0 and not self._place.is_being_written(file)
            (scan.ready if is_ready else scan.waiting).append(arrival)
        self._busy, self._watched_since = busy, watched
        self._tail.report.counters.unmatched = sum(self._unmatched.values())
        return scan

    def _arrivals(self) -> Iterator[Arrival]:
        base = None
        for folder, entries in self._listings():
            self._unmatched.pop(folder, None)
            for name, size, modified_ns in self._history.unknown(folder, entries):
                url = f"{folder}/{name}"
                below = url[len(self._root) :]
                if url.startswith(self._own_folders) or (_is_temporary(below) and not self._is_one_file):
                    continue
                base = self._base() if base is None else base
                try:
                    arrival = self._matched(FileVersion(url, base + below, size, modified_ns))
                except GuzzleError as error:
                    self._tail.report.refuse(f"{ascii(url)[1:-1]} was not loaded: {error}")
                    continue
                if arrival:
                    yield arrival
                else:
                    self._unmatched[folder] = self._unmatched.get(folder, 0) + 1

    def _listings(self) -> Iterator[tuple[str, set[tuple[str, int, int]]]]:
        if not self._is_one_file:
            yield from self._place.listings(self._root, self._busy)
        elif file := self._place.find(self._tail.source):
            yield self._root, {(posixpath.basename(file.url), file.size, file.modified_ns)}

    def _matched(self, file: FileVersion) -> Arrival | None:
        rules = [rule for rule in self._rules if rule.matches(file.path) and self._is_data(rule, file)]
        if len(rules) > 1:
            raise GuzzleError(f"It matches the rules for {listing(rule.dest.table for rule in rules)}.")
        if rules and not is_utf_8(file.url):
            raise GuzzleError("Its name is not UTF-8.", cure="Rename it.")
        return Arrival.of(file, rules[0]) if rules else None

    def _is_data(self, rule: Rule, file: FileVersion) -> bool:
        """Whether the file is data. Without a filter or format in the rule, its ending must name a format."""
        return bool(self._is_one_file or rule.when.suffix or rule.when.filter or rule.dest.source_format or file.format)

    def _base(self) -> str:
        """The source folder's path as rules see it. Their prefixes may have been written for a bucket's layout."""
        path = re.sub("^gs://[^/]*", "", self._root)
        prefixes = {rule.prefix for rule in self._rules} - {""}
        endings = [path[slash.start() :] for slash in re.finditer("/", path)]
        for ending in endings:
            if any(f"{ending}/".startswith(prefix) or prefix.startswith(f"{ending}/") for prefix in prefixes):
                return ending
        if not prefixes:
            return path
        prefix, *others = prefixes
        top, slash, _ = prefix[1:].partition("/")
        is_like_bucket = others or not slash or not path or self._place.starts(self._root, top + slash)
        return "" if is_like_bucket else prefix.rstrip("/")


def _is_temporary(path: str) -> bool:
    return bool(marks_of_temporary(path)) or f"/{STAGING_FOLDER}/" in path
