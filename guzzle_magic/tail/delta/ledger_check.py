"""Asks the file tracker again, with the table's own ledger, in case the history was lost or a job loaded a file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from guzzle_magic.ingest.file_tracking import Decision, FileTracker
from guzzle_magic.loading.destination import Destination
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Delivery
from guzzle_magic.tail.destinations import TailContext, TailDestination
from guzzle_magic.tail.files import File
from guzzle_magic.tail.new_files import RuleFiles, policy_of
from guzzle_magic.tail.rules import Rule


class LedgerCheck(RuleFiles):
    """Whatever any job has put into the table counts as tail's own."""

    def __init__(self, around: TailContext, owner: TailDestination, rule: Rule, table: Destination) -> None:
        super().__init__(around, owner, rule)
        self._ledger, self._home, self._policy = table.ledger, table.context.home, policy_of(rule, owner)

    def decide(self, files: Sequence[File]) -> list[Decision]:
        offers = [(self.offer(file), file.delivery(self._home.relative(file.url))) for file in files]
        return FileTracker(self, self._policy).decide([(file, replace(new, start=0)) for file, new in offers])

    def at_paths(self, paths: Collection[str]) -> Iterable[Delivery]:
        return [replace(old, job="") for old in self._ledger.deliveries(paths)]

    def with_heads(self, heads: Collection[str]) -> Iterable[Delivery]:
        return [replace(old, job="") for old in self._ledger.deliveries(heads=heads)]

    def find(self, path: str) -> SourceFile | None:
        return super().find(path if "://" in path else os.path.join(self._home.root, path))
