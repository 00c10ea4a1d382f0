"""What a job hands to `load`: its rows, and what checks them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guzzle_magic.plugins.engines import Relation
from guzzle_magic.repository.records import Delivery


class Validator:
    """Has its say once the source's rows have been read. This base accepts them all."""

    def __init__(self, files: Sequence[Delivery] = ()) -> None:
        self.files = files
        """What the ledger is to record as loaded."""
        self.removed: Sequence[Delivery] = ()
        """What it is to record as no longer in the table."""
        self.state: Mapping[str, object] = {}
        """What else it is to keep about this reading."""

    def rows_to_reread(self) -> Relation | None:
        """The rows with other date and number formats, if the invalid ones show that the first were wrong."""
        return None

    def judge(self) -> None:
        """Raises if the source is not fit to load."""

    def is_outdated(self) -> bool:
        """Whether the target's pre SQL, which has just run, calls for other rows."""
        return False

    def store_rejects(self, loaded: Relation | None) -> None:
        """`loaded` are the valid rows, where they were staged."""


@dataclass(frozen=True)
class Removal:
    """Stored rows that no condition can single out. Each takes one equal row out of the table."""

    rows: Relation


@dataclass(frozen=True)
class Source:
    rows: Relation
    """Read once."""
    columns: Sequence[str]
    """What the source itself supplies, to notice when one stops coming."""
    optional_columns: Collection[str] = ()
    optional_hint: str = "list it in source.optional_columns"
    validator: Validator = field(default_factory=Validator)
    state: Mapping[str, object] = field(default_factory=dict)
    """Stored with the load, and handed back by `Ledger.last_load`."""
    overwrites_by_partition: bool = False
    only_adds: bool = False
    """Whether an overwrite or a truncation is to delete nothing, since these rows complete an earlier one."""
    replacing: str | Removal | None = None
    """The stored rows that these ones take the place of, or a condition for them."""
    own_columns: Sequence[str] = ()
    """Bookkeeping columns, which the table gains unasked."""
