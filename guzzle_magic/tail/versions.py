"""Decides what becomes of a file whose path has been loaded before."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.batches import Arrival
from guzzle_magic.tail.destinations import Surroundings, TailDestination
from guzzle_magic.tail.files import CSV, JSON, File
from guzzle_magic.tail.history import History, Loaded
from guzzle_magic.tail.rules import Rule


class Versions:
    def __init__(self, around: Surroundings, destination: TailDestination, history: History) -> None:
        self._around, self._destination, self._history = around, destination, history
        self._place = around.storage.at(around.source)
        self._left_alone: dict[str, int] = {}

    def due(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Those that have rows to give, with their checksums. They all have one rule."""
        rule, due = arrivals[0].rule, []
        scope, others = self._destination.scope(rule), defaultdict(list)
        loaded = self._history.loaded(scope, [arrival.file for arrival in arrivals])
        for arrival in arrivals:
            try:
                is_left_alone = self._left_alone.get(arrival.file.url) == arrival.file.modified_ns
                if is_left_alone or (file := self._place.fingerprinted(arrival.file)) is None:
                    continue
                verdict = self._judge(rule, file, loaded.get(file.url))
            except GuzzleError as error:
                self._refuse(arrival.file, str(error))
                continue
            if isinstance(verdict, File):
                due.append(Arrival(verdict, *arrival[1:]))
            else:
                others[verdict].append(file)
        self._history.pass_over(scope, others["same"])
        self.leave_alone(rule, others["changed"])
        return due

    def leave_alone(self, rule: Rule, changed: list[File]) -> None:
        if rule.on_changed_file == "skip":
            self._history.pass_over(self._destination.scope(rule), changed)
            return
        cure = "Set OnChangedFile in the rule: append to load it again whole, or skip."
        for file in changed:
            self._refuse(file, f"{file.url} changed after it was loaded, and was left alone. {cure}")

    def _refuse(self, file: File, why: str) -> None:
        self._left_alone[file.url] = file.modified_ns
        self._around.report.refuse(why)

    def _judge(self, rule: Rule, file: File, loaded: Loaded | None) -> File | Literal["same", "changed"]:
        if loaded is None:
            if (is_same := self._history.by_bqtail(file)) is None:
                return file
            if is_same:
                return "same"
        elif loaded == (file.size, file.checksum):
            return "same"
        elif not loaded.size:
            return file._replace(is_successor=True)
        elif self._has_gained_lines(rule, file, loaded):
            return file._replace(is_successor=True, loaded_bytes=loaded.size)
        return file._replace(is_successor=True) if takes_new_versions(rule, self._destination) else "changed"

    def _has_gained_lines(self, rule: Rule, file: File, loaded: Loaded) -> bool:
        is_plain_text = (file.format or rule.dest.source_format or CSV) in (CSV, JSON) and not file.ending[1]
        can_continue = is_plain_text and not rule.dest.replaces and self._destination.can_continue(rule, file)
        return can_continue and self._place.extends(file, *loaded)


def takes_new_versions(rule: Rule, destination: TailDestination) -> bool:
    """Where loaded files are taken away, a name that comes again is a new delivery."""
    if rule.on_changed_file:
        return rule.on_changed_file == "append"
    return rule.dest.replaces or (rule.removes_loaded_files and destination.loads_in_place(rule))
