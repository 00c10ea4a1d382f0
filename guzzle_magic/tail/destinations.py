"""What a destination of `tail` implements, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from guzzle_magic.config.model import KeyPath
from guzzle_magic.errors import ConfigError, Stopped
from guzzle_magic.events import Listener, Progress
from guzzle_magic.repository.records import Delivery
from guzzle_magic.runtime.session import Session
from guzzle_magic.tail.batches import TailBatch, table_of, variables_of
from guzzle_magic.tail.files import FileVersion
from guzzle_magic.tail.google import Google
from guzzle_magic.tail.report import TailReport
from guzzle_magic.tail.rules import Action, Rule
from guzzle_magic.tail.storage import Storage
from guzzle_magic.tail.tables import TableId
from guzzle_magic.tail.variables import RuleVariables

Refusals = Iterator[tuple[KeyPath, str]]
"""The place of each key in a rule that cannot be honoured, and why."""


@dataclass(frozen=True)
class TailOptions:
    """What the command's flags ask for."""

    plugin: DestinationPlugin
    rules: Sequence[Rule]
    source: str
    google: Google
    endpoint: str | None
    parameters: Mapping[str, str]
    bucket: str | None
    history: str | None
    ops: str | None
    settle_seconds: float
    debug: Callable[[str], None]


class TailContext:
    """What all parts of one running loader share."""

    def __init__(
        self, session: Session, options: TailOptions, storage: Storage, report: TailReport, listener: Listener
    ) -> None:
        self.session, self.options, self.listener = session, options, listener
        self.storage, self.report = storage, report
        self.source, self.google, self.debug = options.source, options.google, options.debug

    def show(self, activity: str) -> None:
        self.report.activity = activity
        self.listener(Progress(0, "tail", activity))

    def pause(self, seconds: float = 0) -> None:
        """Raises Stopped once the loader is asked to stop."""
        if self.session.stop.wait(seconds):
            raise Stopped("The loader was stopped.")


class DestinationPlugin(ABC):
    """What an entry point names. Rules are checked with it before anything connects."""

    title: ClassVar[str]
    idle_keys: ClassVar[Collection[str]] = ()
    """The keys of a rule that it accepts and ignores."""

    @abstractmethod
    def open(self, tail: TailContext) -> TailDestination: ...

    def refusals(self, rule: Rule) -> Refusals:
        return iter(())

    def history_folder(self, session: Session) -> str:
        """The default of -H."""
        return self.ops_folder(session)

    def ops_folder(self, session: Session) -> str:
        """Where quarantined files and error records go without -i or -H."""
        return str(session.home.state_folder / "tail")

    def check(self) -> None:  # noqa: B027
        """Is called now and then, from another thread, while the loader runs."""


@dataclass(frozen=True)
class BatchLoad:
    """One batch that is being loaded, with its rule and the values of its `$` expressions."""

    rule: Rule
    batch: TailBatch
    variables: RuleVariables
    save: Callable[[], None]
    """Writes the batch, as it is now, to the history."""
    history_id: str

    @property
    def table(self) -> TableId:
        return TableId.parse(self.batch.table)

    @property
    def targets(self) -> dict[TableId, list[str]]:
        """Each table that gets rows, with the conditions of Split that lead to it."""
        targets: dict[TableId, list[str]] = {}
        for route in self.rule.dest.routes:
            table = table_of(self.rule, route.then, self.variables)
            targets.setdefault(table, []).append(self.variables.in_sql(route.when))
        return targets or {self.table: []}

    def named(self, name: str) -> TableId | None:
        return TableId.parse(self.variables.in_text(name)) if name else None


class TailDestination(ABC):
    """Where batches are loaded. Only `scope` and `load` are required."""

    @abstractmethod
    def scope(self, rule: Rule) -> str:
        """Names where a rule's files go. The history is kept under it."""

    def names(self, rule: Rule, batch: TailBatch) -> dict[str, str]:
        """The values of $DestTable, $ProjectID and $TempTable."""
        return {"DestTable": batch.table}

    @abstractmethod
    def load(self, work: BatchLoad) -> None:
        """Loads the batch's good files, and records bad ones in the batch. A repeated call writes no row twice."""

    def has_table(self, table: TableId) -> bool:
        return False

    def act(self, work: BatchLoad, action: Action, sql: str, step: str) -> None:
        """Does an action on tables, once for each batch and step."""
        raise ConfigError("This destination has no actions on tables.", cure="Remove it from the rule.")

    def project_for(self, rule: Rule, batch: TailBatch) -> str:
        """The Google Cloud project that the rule's balancer picks for a new batch."""
        return ""

    def loads_in_place(self, rule: Rule) -> bool:
        """Whether it reads the source files themselves. If it loads copies, file actions touch only the copies."""
        return True

    def loaded_as(self, work: BatchLoad, files: list[FileVersion]) -> list[FileVersion]:
        """The files that were really loaded: these, or their copies."""
        return files

    def can_continue(self, rule: Rule, file: FileVersion) -> bool:
        """Whether it can load just the lines that a file has gained."""
        return True

    def mark(self, table: str) -> str:
        """A fingerprint of the table, which changes when it is dropped, created again or restored."""
        return ""

    def is_unchanged(self, table: str, mark: str) -> bool:
        return self.mark(table) == mark

    def holdings(self, table: str) -> Callable[[Delivery], bool] | None:
        """A test of whether the table holds a version of a file. None if the table keeps no such record."""
        return None

    def clean_up(self, work: BatchLoad) -> None:  # noqa: B027
        """Removes what the load left behind, once the actions no longer need it."""


def batch_load(
    destination: TailDestination, rule: Rule, batch: TailBatch, save: Callable[[], None], history_id: str
) -> BatchLoad:
    names = {"EventID": batch.id, "GroupID": batch.group or batch.id, "RuleURL": rule.info.url}
    variables = variables_of(rule, batch.files[0], batch.group).with_names(**names, **destination.names(rule, batch))
    return BatchLoad(rule, batch, variables, save, history_id)
