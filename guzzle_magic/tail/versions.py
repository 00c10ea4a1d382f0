"""Decides what becomes of a file whose path, or whose content under another path, has been loaded before."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from guzzle_magic.errors import GuzzleError
from guzzle_magic.plugins.file_names import without_copy_marks
from guzzle_magic.tail.batches import Arrival
from guzzle_magic.tail.destinations import Surroundings, TailDestination
from guzzle_magic.tail.files import CSV, JSON, SMALL_FILE_BYTES, File
from guzzle_magic.tail.history import History, Loaded
from guzzle_magic.tail.rules import Rule
from guzzle_magic.tail.twins import Twins

_CURE = "Set OnChangedFile in the rule: append to load it again whole, or skip."


class Versions:
    def __init__(self, around: Surroundings, destination: TailDestination, history: History) -> None:
        self._around, self._destination, self._history = around, destination, history
        self._place = around.storage.at(around.source)
        self._left_alone: dict[str, int] = {}

    def due(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Those that have rows to give, with their checksums. They all have one rule."""
        rule, due = arrivals[0].rule, {}
        scope, others = self._destination.scope(rule), defaultdict(list)
        originals = {one.file.url: url for one in arrivals if (url := without_copy_marks(one.file.url)) != one.file.url}
        loaded = self._history.loaded(scope, [*(arrival.file.url for arrival in arrivals), *originals.values()])
        twins = Twins(self._around.storage, self._history.loaded_at_same_times(scope, (one.file for one in arrivals)))
        for arrival in sorted(arrivals, key=lambda one: one.file.url in originals):
            try:
                is_left_alone = self._left_alone.get(arrival.file.url) == arrival.file.modified_ns
                if is_left_alone or (file := self._place.fingerprinted(arrival.file)) is None:
                    continue
                original = originals.get(file.url, "")
                is_copy = loaded.get(original) == (file.size, file.checksum) and self._has_rows(rule, file)
                verdict = self._judge(rule, file, loaded.get(file.url), twins, original if is_copy else None)
            except GuzzleError as error:
                self._refuse(arrival.file, str(error))
                continue
            if isinstance(verdict, File):
                twins.add(verdict)
                loaded[file.url] = Loaded(file.size, file.checksum)
                due[file.url] = Arrival(verdict, *arrival[1:])
            else:
                others[verdict].append(file)
        self._history.pass_over(scope, others["same"])
        self.leave_alone(rule, others["changed"])
        return [due[one.file.url] for one in arrivals if one.file.url in due]

    def leave_alone(self, rule: Rule, changed: list[File]) -> None:
        if rule.on_changed_file == "skip":
            self._history.pass_over(self._destination.scope(rule), changed)
            return
        for file in changed:
            self._refuse(file, f"{file.url} changed after it was loaded, and was left alone. {_CURE}")

    def _refuse(self, file: File, why: str) -> None:
        self._left_alone[file.url] = file.modified_ns
        self._around.report.refuse(why)

    def _judge(
        self, rule: Rule, file: File, loaded: Loaded | None, twins: Twins, copy_of: str | None
    ) -> File | Literal["same", "changed"]:
        if loaded is None:
            if (is_same := self._history.by_bqtail(file)) is None:
                return self._judge_new_name(rule, file, twins, copy_of)
            if is_same:
                return "same"
        elif loaded == (file.size, file.checksum):
            return "same"
        elif not loaded.size:
            return file._replace(is_successor=True)
        elif self._has_gained_lines(rule, file, loaded):
            return file._replace(is_successor=True, loaded_bytes=loaded.size)
        return file._replace(is_successor=True) if takes_new_versions(rule, self._destination) else "changed"

    def _judge_new_name(self, rule: Rule, file: File, twins: Twins, copy_of: str | None) -> File | Literal["same"]:
        if twins.has_link_with(file):
            return "same"
        if (
            rule.dest.replaces
            or rule.on_changed_file == "append"
            or not (old := copy_of or twins.earlier_name_of(file))
        ):
            return file
        if rule.on_changed_file == "skip":
            return "same"
        raise GuzzleError(f"{file.url} is the loaded {old} under another name, and was left alone. {_CURE}")

    def _has_rows(self, rule: Rule, file: File) -> bool:
        """Empty exports are all alike."""
        with self._place.open(file) as content:
            lines = content.read(SMALL_FILE_BYTES).strip(b"[] \r\n").splitlines()
        return len(lines) > ((file.format or rule.dest.source_format or CSV) == CSV)

    def _has_gained_lines(self, rule: Rule, file: File, loaded: Loaded) -> bool:
        is_plain_text = (file.format or rule.dest.source_format or CSV) in (CSV, JSON) and not file.ending[1]
        can_continue = is_plain_text and not rule.dest.replaces and self._destination.can_continue(rule, file)
        return can_continue and self._place.extends(file, *loaded)


def takes_new_versions(rule: Rule, destination: TailDestination) -> bool:
    """Where loaded files are taken away, a name that comes again is a new delivery."""
    if rule.on_changed_file:
        return rule.on_changed_file == "append"
    return rule.dest.replaces or (rule.removes_loaded_files and destination.loads_in_place(rule))
