"""`Batch.Group`: a rule's batches that follow each other without a pause, and the actions after the last of them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.tail.actions import Actions
from guzzle_magic.tail.batches import Arrival, TailBatch, table_of, variables_of
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination, batch_load
from guzzle_magic.tail.files import CSV, FileVersion
from guzzle_magic.tail.history import History
from guzzle_magic.tail.rules import Rule
from guzzle_magic.tail.tables import TableId


@dataclass
class Group:
    id: int = 0
    """When its first window closes, in seconds since 1970. It is always above the id of the group before."""
    stage: Literal["open", "closing", "done"] = "done"
    last_file: Sequence[Any] = ()
    """One file of its latest load, for the `$` expressions of OnDone. Empty while nothing is loaded."""
    tables: list[str] = field(default_factory=list)
    steps_done: list[str] = field(default_factory=list)


class Groups:
    """The history keeps each rule's latest group, so after a crash the same group goes on."""

    def __init__(self, tail: TailContext, destination: TailDestination, history: History) -> None:
        self._tail, self._rules, self._destination, self._history = tail, tail.options.rules, destination, history
        self.failed: set[int] = set()
        """The ids of the rules whose OnDone has failed in this run."""

    def admit(self, first: Arrival) -> str | None:
        """The $GroupID of a load that begins with this file. None while the previous group cannot be closed."""
        if not (rule := first.rule).group:
            return ""
        if not _takes(group := self._latest(rule), first):
            if not self._close(rule, group):
                return None
            group = Group(max(first.closes_ns // 10**9, group.id + 1), "open")
            self._refuse_used_table(rule, first.file, group)
            self._save(rule, group)
        return str(group.id)

    def note_load(self, rule: Rule, batch: TailBatch) -> None:
        if rule.group and batch.group and batch.good_files and not batch.is_repeat:
            group = self._latest(rule)
            group.last_file, group.tables = batch.files[0], sorted({*group.tables, *batch.marks})
            self._save(rule, group)

    def close_idle(self, waiting: Sequence[Arrival] = ()) -> None:
        """Ends each group that none of the waiting files will join."""
        for rule in (rule for rule in self._rules if rule.group):
            group = self._latest(rule)
            if not any(arrival.rule is rule and _takes(group, arrival) for arrival in waiting):
                self._close(rule, group)

    def resume_closing(self) -> None:
        for rule in (rule for rule in self._rules if rule.group):
            if (group := self._latest(rule)).stage == "closing":
                self._close(rule, group)

    def _close(self, rule: Rule, group: Group) -> bool:
        if group.stage == "done":
            return True
        unfinished = {(batch.scope, batch.group) for batch in self._history.unfinished()}
        if id(rule) in self.failed or (self._destination.scope(rule), str(group.id)) in unfinished:
            return False
        group.stage = "closing"
        self._save(rule, group)
        try:
            if group.last_file:
                Actions(self._tail, self._destination, self._work(rule, group)).on_group_done()
            # What the actions did to the tables, such as dropping them, must not pass for a loss of rows later.
            marks = {table: self._destination.mark(table) for table in group.tables}
        except Stopped:
            raise
        except GuzzleError as error:
            self.failed.add(id(rule))
            self._tail.report.errors.append(f"Group {group.id} was loaded, but its OnDone failed: {error}")
            return False
        self._save(rule, Group(group.id), marks)
        return True

    def _work(self, rule: Rule, group: Group) -> BatchLoad:
        """Presents the group as a batch, so that each action on a table is done once."""
        file, scope = FileVersion(*group.last_file), self._destination.scope(rule)
        name = hashlib.sha256(repr([self._history.id, scope, self._key(rule), group.id]).encode()).hexdigest()[:20]
        table = str(_table(rule, file, group))
        batch = TailBatch(name, scope, table, CSV, [file], "loaded", steps_done=group.steps_done, group=str(group.id))
        return batch_load(self._destination, rule, batch, partial(self._save, rule, group), self._history.id)

    def _refuse_used_table(self, rule: Rule, file: FileVersion, group: Group) -> None:
        if rule.has_table_per_group and self._destination.has_table(table := _table(rule, file, group)):
            raise GuzzleError(
                "A new group's table exists already. It was loaded under another history, perhaps from these files.",
                where=str(table),
                cure="Name that history with -H. If it is lost, take the loaded files out of the source.",
            )

    def _key(self, rule: Rule) -> str:
        same_table = [id(other) for other in self._rules if other.dest.table == rule.dest.table]
        return f"{self._tail.source} {same_table.index(id(rule))}"

    def _latest(self, rule: Rule) -> Group:
        return Group(**json.loads(self._history.group(self._destination.scope(rule), self._key(rule)) or "{}"))

    def _save(self, rule: Rule, group: Group, marks: dict[str, str] | None = None) -> None:
        self._history.save_group(self._destination.scope(rule), self._key(rule), json.dumps(vars(group)), marks or {})


def _takes(group: Group, arrival: Arrival) -> bool:
    seconds = arrival.rule.group.duration_in_sec if arrival.rule.group else 0
    return group.stage == "open" and (not seconds or arrival.closes_ns / 1e9 - group.id < seconds)


def _table(rule: Rule, file: FileVersion, group: Group) -> TableId:
    return table_of(rule, rule.dest.table, variables_of(rule, file, str(group.id)))
