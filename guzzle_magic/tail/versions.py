"""Decides what becomes of a file whose path has been loaded before."""

from __future__ import annotations

from collections.abc import Iterator

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.batches import Arrival
from guzzle_magic.tail.destinations import Destination, Surroundings
from guzzle_magic.tail.files import CSV, JSON, File
from guzzle_magic.tail.history import History, Loaded
from guzzle_magic.tail.rules import Rule


def changed_after_loading(file: File) -> str:
    return (
        f"{file.path} changed after it was loaded, and was left alone."
        " Set OnChangedFile in the rule: append to load it again whole, or skip."
    )


class Versions:
    def __init__(self, around: Surroundings, destination: Destination, history: History) -> None:
        self._around, self._destination, self._history = around, destination, history
        self._place = around.storage.at(around.source)
        self._left_alone: set[File] = set()

    def due(self, arrivals: list[Arrival]) -> Iterator[Arrival]:
        """Those that have rows to give, with their checksums. They all have one rule."""
        rule = arrivals[0].rule
        scope, passed_over = self._destination.scope(rule), []
        for arrival in arrivals:
            try:
                file = None if arrival.file in self._left_alone else self._place.fingerprinted(arrival.file)
                verdict = file and self._judge(rule, file, self._history.loaded(scope, file))
            except GuzzleError as error:
                self._left_alone.add(arrival.file)
                self._around.report.refuse(str(error))
                continue
            if verdict:
                yield arrival._replace(file=verdict)
            elif file:
                passed_over.append(file)
        if passed_over:
            self._history.pass_over(scope, passed_over)

    def _judge(self, rule: Rule, file: File, loaded: Loaded | None) -> File | None:
        if loaded is None:
            if (is_same := self._history.by_bqtail(file)) is None:
                return file
            if is_same:
                return None
        elif loaded == (file.size, file.checksum):
            return None
        elif not loaded.size:
            return file._replace(is_successor=True)
        elif self._has_gained_lines(rule, file, loaded):
            return file._replace(is_successor=True, loaded_bytes=loaded.size)
        if takes_new_versions(rule, self._destination):
            return file._replace(is_successor=True)
        if rule.on_changed_file == "skip":
            return None
        raise GuzzleError(changed_after_loading(file))

    def _has_gained_lines(self, rule: Rule, file: File, loaded: Loaded) -> bool:
        is_plain_text = (file.format or rule.dest.source_format or CSV) in (CSV, JSON) and not file.ending[1]
        can_continue = is_plain_text and not rule.dest.replaces and self._destination.can_continue(rule, file)
        return can_continue and self._place.extends(file, *loaded)


def takes_new_versions(rule: Rule, destination: Destination) -> bool:
    """Where loaded files are taken away, a name that comes again is a new delivery."""
    if rule.on_changed_file:
        return rule.on_changed_file == "append"
    return rule.dest.replaces or (rule.removes_loaded_files and destination.loads_in_place(rule))
