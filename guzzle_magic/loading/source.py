"""What a job passes to `load`: its rows, and the validator that checks them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guzzle_magic.plugins.engines import Relation
from guzzle_magic.repository.records import Delivery


class Validator:
    """Checks a source after its rows have been read, and before they are committed. This base accepts all rows."""

    def __init__(self, files: Sequence[Delivery] = ()) -> None:
        self.files = files
        """The files to record as loaded."""
        self.removed: Sequence[Delivery] = ()
        """The files to record as no longer in the table."""
        self.state: Mapping[str, object] = {}
        """Added to the load's stored state."""

    def rows_to_reread(self) -> Relation | None:
        """The rows read with other types or formats, if the invalid rows show that the last ones were wrong."""
        return None

    def judge(self) -> None:
        """Raises if the source is not fit to load."""

    def is_outdated(self) -> bool:
        """Whether the target's pre SQL, which has just run, changed which rows must load. If so, `load` gives up."""
        return False

    def store_rejects(self, loaded: Relation | None) -> None:
        """`loaded` are the valid rows, where they were staged."""


@dataclass(frozen=True)
class Removal:
    """Stored rows to delete that no condition can select. Each one removes one equal row from the table."""

    rows: Relation


@dataclass(frozen=True)
class Source:
    rows: Relation
    """May be a stream, which can be read only once."""
    columns: Sequence[str]
    """The source's own columns. They are recorded, so that the next load notices if one is missing."""
    optional_columns: Collection[str] = ()
    optional_hint: str = "list it in source.optional_columns"
    validator: Validator = field(default_factory=Validator)
    state: Mapping[str, object] = field(default_factory=dict)
    """Stored with the load, and handed back by `Ledger.last_load`."""
    overwrites_by_partition: bool = False
    only_adds: bool = False
    """Delete nothing, even in an overwrite, because these rows complete an earlier load."""
    replacing: str | Removal | None = None
    """The stored rows to delete in the same commit, or a condition that selects them."""
    own_columns: Sequence[str] = ()
    """Bookkeeping columns, which are added to the table whatever `on_schema_change` says."""
    inferred_columns: Collection[str] = ()
    """The columns whose types were inferred from their values. They widen with no setting."""
    is_typed_for_table: bool = False
    """Whether each column already has the type that the table needs, so that no value must be read to tell."""
    is_idle: bool = False
    """Whether there are no rows, and `state` is that of the last load. Such a load need not be recorded."""
    avoids_empty_commit: bool = False
    """See `Merge.avoids_empty_commit`."""
