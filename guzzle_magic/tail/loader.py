"""The loop: finish what is under way, scan, and take each batch through load, quarantine and actions."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from guzzle_magic.errors import GuzzleError, Stopped, UsageError, counted
from guzzle_magic.events import Listener
from guzzle_magic.repository.runs import storable
from guzzle_magic.runtime.cancellation import interruptibly
from guzzle_magic.runtime.session import Session
from guzzle_magic.system.garbage_collection import without_collecting_garbage
from guzzle_magic.tail.actions import Actions
from guzzle_magic.tail.batches import Arrival, Fault, TailBatch, group_into_loads, new_batch
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination, TailOptions, batch_load
from guzzle_magic.tail.groups import Groups
from guzzle_magic.tail.history import History
from guzzle_magic.tail.new_files import NewFileFilter
from guzzle_magic.tail.report import QUARANTINED, TailReport
from guzzle_magic.tail.rules import Rule
from guzzle_magic.tail.scanner import Scan, Scanner
from guzzle_magic.tail.storage import Storage, resolved

IDLE_SECONDS = 1.0
SHORTEST_PAUSE = 0.05
MOST_BUCKET_LOOKUPS = 20


def run(session: Session, options: TailOptions, report: TailReport) -> TailReport:
    """Loads once, or streams until it is stopped. For a stream, being stopped is no error."""
    plugin, drive = options.plugin, Loader.stream if report.is_stream else Loader.run_once

    def start(listener: Listener) -> None:
        tail = TailContext(session, options, Storage(options.google), report, listener)
        destination = plugin.open(tail)
        if "://" in (folder := resolved(options.history or plugin.history_folder(session))):
            raise UsageError("The history needs locks, which a bucket does not have.", cure="Give -H a local folder.")
        ops = resolved(options.ops or options.history or plugin.ops_folder(session))
        with closing(History(Path(folder), [destination.scope(rule) for rule in options.rules])) as history:
            drive(Loader(tail, destination, history, ops))

    try:
        with suppress(*((Stopped, KeyboardInterrupt) if report.is_stream else ())):
            interruptibly(session, start, check=plugin.check)
    finally:
        report.seconds = time.monotonic() - report.started
    return report


class Loader:
    def __init__(self, tail: TailContext, destination: TailDestination, history: History, ops: str) -> None:
        """`ops` is the folder for quarantined files, error records and the journal."""
        rules, settle_seconds = tail.options.rules, tail.options.settle_seconds
        self._tail, self._rules, self._destination, self._history = tail, rules, destination, history
        self._report, self._storage = tail.report, tail.storage
        self._ops, self._keeps_journal, self._settle_seconds = ops, bool(tail.options.ops), settle_seconds
        self._scanner = Scanner(tail, history, self._own_folders())
        self._new_files = NewFileFilter(tail, destination, history)
        self._groups = Groups(tail, destination, history)
        self._failed: dict[str, TailBatch] = {}
        self._last_replaced = ""
        self._has_scanned = False

    def run_once(self) -> None:
        """Loads what is there, without waiting for windows to close."""
        with self._history.locked(self._wait_for_other_loader):
            scan = self._scan()
            if scan.seconds_to_settle > 0:
                self._tail.show(f"waiting for {counted(len(scan.waiting), 'new file')} to stay unchanged")
                self._tail.pause(scan.seconds_to_settle + SHORTEST_PAUSE)
                scan = self._scan()
            self._load(scan.ready)
            self._groups.close_idle()
        self._report.counters.waiting = len(scan.waiting)
        if scan.waiting:
            self._report.warn(f"Left {counted(len(scan.waiting), 'file')} still being written for the next run.")

    def stream(self) -> None:
        """Until it is stopped, or a batch fails."""
        while not (self._failed or self._groups.failed):
            self.load_closed_windows()
            self._tail.show("watching for files")
            self._tail.pause(max(SHORTEST_PAUSE, min(IDLE_SECONDS, self._settle_seconds)))

    def load_closed_windows(self) -> None:
        with self._history.locked(self._wait_for_other_loader):
            closed_ns = time.time_ns() - self._settle_seconds * 1e9
            scan = self._scan()
            ready = [arrival for arrival in scan.ready if arrival.closes_ns <= closed_ns]
            self._report.counters.waiting = len(scan.waiting) + len(scan.ready) - len(ready)
            self._load(ready)
            self._groups.close_idle([*scan.waiting, *(one for one in scan.ready if one.closes_ns > closed_ns)])

    def _scan(self) -> Scan:
        is_first, self._has_scanned = not self._has_scanned, True
        if is_first:
            self._apply_rule_changes()
            self._review_quarantine()
        for batch in self._history.unfinished():
            if batch.id not in self._failed and (rule := self._rule_of(batch)):
                self._process(rule, batch)
        if is_first:
            self._groups.resume_closing()
            self._apply_table_changes()
        unfinished = self._history.unfinished()
        claimed = {file.url: batch.id in self._failed for batch in unfinished for file in batch.files}
        with without_collecting_garbage():
            return self._scanner.scan(claimed)

    def _apply_rule_changes(self) -> None:
        for scope in set(map(self._destination.scope, self._rules)):
            rules = self._rules_of(scope)
            settings = repr([(rule.dest, rule.on_changed_file, rule.on_duplicate_file) for rule in rules])
            command = f"{self._tail.source} {rules[0].info.url}"
            self._history.follow_rules(scope, command, hashlib.sha256(settings.encode()).hexdigest())

    def _review_quarantine(self) -> None:
        """Deleting a file's copy takes it off the list."""
        listed = enumerate(self._history.quarantined())
        if copies := [copy for place, (_, _, copy) in listed if "://" not in copy or place < MOST_BUCKET_LOOKUPS]:
            self._history.forget_quarantined([copy for copy in copies if self._storage.at(copy).find(copy) is None])
            self._report.list_quarantine(self._history.quarantined())

    def _apply_table_changes(self) -> None:
        """Forgets the files of tables that were dropped or restored since the last run."""
        for scope, table, known in self._history.marks():
            if not self._destination.is_unchanged(table, known):
                mark, holds = self._destination.mark(table), self._destination.holdings(table)
                self._history.rewind(scope, table, mark, holds or (lambda delivery: True))
                if holds is None:
                    self._report.warn(
                        f"{table} was dropped or made anew. It may have kept its rows, so its earlier files are not"
                        " loaded again. If it is empty and they should be, give -H a new folder."
                    )

    def _load(self, arrivals: list[Arrival]) -> None:
        """Rechecks undecided files after each load, which may show that a log was rotated or a copy is corrupt."""
        while self._load_due(arrivals) and (arrivals := self._new_files.take_undecided()):
            pass
        self._new_files.report_undecided()

    def _load_due(self, arrivals: list[Arrival]) -> bool:
        has_loaded = False
        for load in group_into_loads(arrivals):
            self._tail.pause()
            rule, table = load[0].rule, load[0].table
            # Loads keep their order, so that an older one never replaces a newer one.
            is_held_up = any(batch.table == table and batch.stage != "loaded" for batch in self._failed.values())
            scope = self._destination.scope(rule)
            is_held_up |= any(batch.group and batch.scope == scope for batch in self._failed.values())
            with self._storage.keeping_contents():
                if not is_held_up and (batch := self._claim(load)):
                    self._process(rule, batch)
                    has_loaded = True
        return has_loaded

    @without_collecting_garbage()
    def _claim(self, load: list[Arrival]) -> TailBatch | None:
        if not (due := self._new_files.due(load)) or (group := self._groups.admit(due[0])) is None:
            return None
        rule = due[0].rule
        batch = new_batch(self._destination.scope(rule), due, group)
        batch.project = self._destination.project_for(rule, batch)
        self._history.begin(batch)
        self._report.counters.published += len(due)
        self._report.counters.batched += len(due) if rule.batch else 0
        return batch

    def _process(self, rule: Rule, batch: TailBatch) -> None:
        """Loads a batch and runs its actions. A failed batch stays in the history, and the next run resumes it."""
        work = batch_load(self._destination, rule, batch, partial(self._history.save, batch), self._history.id)
        actions = Actions(self._tail, self._destination, work)
        try:
            if batch.stage != "loaded":
                self._write(work, actions)
            self._quarantine(work, actions)
            actions.on_success()
            if batch.steps_done and not rule.can_share_loads:  # An action may have changed the tables.
                batch.marks = {table: self._destination.mark(table) for table in batch.marks}
            self._destination.clean_up(work)
        except Stopped:
            raise
        except GuzzleError as error:
            self._failed[batch.id] = batch
            what = "was loaded, but a later step failed" if batch.stage == "loaded" else "was not loaded"
            self._report.errors.append(f"{batch.table} {what}: {error}")
            self._record("errors", batch, error=str(error))
            return
        if self._keeps_journal:
            self._record("journal", batch, rows=batch.rows)
        self._groups.note_load(rule, batch)
        may_be_gone = batch.files if rule.removes_loaded_files else []
        self._history.finish(batch, {file.url for file in may_be_gone if not self._storage.is_current(file)})
        if batch.refused or self._report.in_quarantine:
            self._report.list_quarantine(self._history.quarantined())

    def _write(self, work: BatchLoad, actions: Actions) -> None:
        batch, started = work.batch, time.monotonic()
        self._tail.show(f"loading {counted(len(batch.files), 'file')} into {batch.table}")
        try:
            self._destination.load(work)
        except GuzzleError as error:
            if not isinstance(error, Stopped):
                actions.on_failed_load(error)
            raise
        batch.stage = "loaded"
        work.save()
        left_alone = dict.fromkeys(batch.changed) | batch.duplicates
        for file in (file for file in batch.files if file.url in left_alone):
            self._new_files.leave_alone(work.rule, file, left_alone[file.url])
        if batch.good_files and not batch.is_repeat:
            self._report.add_load(batch.table, len(batch.good_files), batch.rows, time.monotonic() - started)
            if work.rule.dest.replaces and self._last_replaced == batch.table and not self._report.is_stream:
                self._report.warn(f"Each load replaced {batch.table}. To load files together, give a window (-w).")
            self._last_replaced = batch.table
            if keys := ", ".join(work.rule.dest.unique_columns):
                self._report.note(f"One row for each {keys} is kept within a load. Earlier loads are not compared.")
        if batch.rejects:
            self._report.counters.rejected += batch.rejects
            self._report.warn(f"Rows that are invalid or match no Split were set aside in {work.table.rejects}.")

    def _quarantine(self, work: BatchLoad, actions: Actions) -> None:
        """Copies refused files to quarantine. The originals are deleted only if the rule also removes loaded files."""
        rule, batch = work.rule, work.batch
        if not batch.refused:
            return
        self._record("errors", batch, quarantined={url: reason for url, (_, reason) in batch.refused.items()})
        kept = [file for file in batch.bad_files if self._storage.is_current(file)]
        for file in kept:
            fault, reason = batch.refused[file.url]
            url = self._storage.keep(file, self._quarantine_folder(rule, fault) + file.path)
            self._report.counters.quarantined += 1
            self._report.warn(f"{QUARANTINED}{url}: {reason}")
            self._history.quarantine(batch.scope, file.url, storable(reason), url)
        actions.on_bad_files()
        for file in kept if rule.removes_loaded_files and self._destination.loads_in_place(rule) else ():
            self._storage.at(file.url).delete(file)

    def _quarantine_folder(self, rule: Rule, fault: Fault) -> str:
        own = rule.corrupted_file_url if fault == "corrupted" else rule.invalid_schema_url
        return resolved(own) if own else f"{self._ops}/{fault}"

    def _record(self, folder: str, batch: TailBatch, **facts: object) -> None:
        record = {"EventID": batch.id, "table": batch.table, **facts, "files": [file.url for file in batch.good_files]}
        self._storage.write(f"{self._ops}/{folder}/{batch.id}.json", json.dumps(record, indent=2).encode())

    def _own_folders(self) -> list[str]:
        folders = [f"{self._ops}/{name}/" for name in ("errors", "journal")]
        for rule in self._rules:
            folders += [f"{self._quarantine_folder(rule, fault)}/" for fault in ("corrupted", "invalid_schema")]
            for url in filter(None, (action.request.dest_url for _, action in rule.actions())):
                fixed, varies, _ = resolved(url).partition("$")
                folders.append(fixed if varies else f"{fixed}/")
        return folders

    def _rules_of(self, scope: str) -> list[Rule]:
        return [rule for rule in self._rules if self._destination.scope(rule) == scope]

    def _rule_of(self, batch: TailBatch) -> Rule | None:
        """The batch's rule. None if another command, which loads the same table, began the batch."""
        first = batch.files[0]
        if not all(f"{file.url}/".startswith(f"{self._tail.source}/") for file in batch.files):
            return None
        return next((rule for rule in self._rules_of(batch.scope) if rule.matches(first.path)), None)

    def _wait_for_other_loader(self) -> None:
        self._tail.show("waiting for another loader")
        self._tail.pause()
