"""Deduplicates files: decides which files, and which of their records, are new to a table.

Jobs, `tail`, uploads and replay all ask here. A file is known by the checksum of its unpacked bytes. Its size and
times only spare reading it again. A `Delivery` is the record of one loaded version of a file.

                 known bytes           new bytes
    known path   skip                  Policy.on_changed
    new path     Policy.on_duplicate   load
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from guzzle_magic.ingest.file_content import Content, loaded_parts, read_content
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Delivery

OnChangedFile = Literal["append", "grow", "replace"]
OnDuplicateFile = Literal["skip", "load"]
COARSEST_CLOCK_NS = 2 * 10**9
_FORGOTTEN = -1
"""A size that means "forget what was loaded from this path". Only repositories of format 1 hold it."""


@dataclass(frozen=True)
class Policy:
    on_changed: OnChangedFile | None = None
    on_duplicate: OnDuplicateFile | None = None
    follows_growth: bool = False
    """Whether a file that begins with loaded lines loads only its new ones. `on_changed` applies to other changes."""
    loads_again: bool = False
    """Whether loaded files count as new, as they do for an overwrite."""


class Verdict(Enum):
    NEW = "new"
    """Load it, from the byte at `delivery.start`. `earlier` is the version that it continues or follows."""
    LOADED = "loaded"
    COPY = "copy"
    """Skip it, and record its delivery, which has no rows. Its path is known from then on."""
    HELD = "held"
    """A duplicate of `earlier`, and no setting says what to do."""
    CHANGED = "changed"
    """A new version of `earlier`, and no setting says what to do, or the setting cannot be followed."""


class Decision(NamedTuple):
    file: SourceFile
    delivery: Delivery
    verdict: Verdict
    earlier: Delivery | None = None


class TrackedSource(Protocol):
    """What the tracker needs to know of one table and its source."""

    def at_paths(self, paths: Collection[str]) -> Iterable[Delivery]:
        """The deliveries that this reader has put into the table from these paths, oldest first."""

    def with_heads(self, heads: Collection[str]) -> Iterable[Delivery]:
        """Every job's deliveries in the table that have one of these heads. Other jobs' have their `job` set."""

    def find(self, path: str) -> SourceFile | None:
        """The file that is at this path now."""

    def content(self, file: SourceFile) -> Content:
        return read_content(file)

    def has_rows(self, file: SourceFile) -> bool: ...

    def can_continue(self, file: SourceFile) -> bool:
        """Whether the file's new lines can be loaded without the earlier ones."""
        return True


class FileTracker:
    def __init__(self, tracked: TrackedSource, policy: Policy) -> None:
        self._tracked, self._policy = tracked, policy
        self._by_head: dict[str | None, list[Delivery]] = defaultdict(list)
        self._by_digest: dict[tuple[str | None, str | None], list[Delivery]] = defaultdict(list)

    def decide(self, candidates: Sequence[tuple[SourceFile, Delivery]]) -> list[Decision]:
        """A decision for each file, in the order given. A delivery that already has its digest is not read."""
        policy, decisions, read = self._policy, {}, []
        history = current_versions(self._tracked.at_paths({new.path for _, new in candidates}))
        for file, new in candidates:
            same = [old for old in history.get(new.path, ()) if _is_untouched(new, old)]
            if same and same[-1].digest and not policy.loads_again:
                decisions[new.path] = Decision(file, same[-1], Verdict.LOADED, same[-1])
                continue
            content = _content_of(same[-1] if same else new) or self._tracked.content(file)
            stamp = new.stamp if content.is_whole and _has_settled(file) else None
            new = replace(new, digest=content.digest, length=content.length, head=content.head, stamp=stamp)
            if same and not policy.loads_again:
                decisions[new.path] = Decision(file, new, Verdict.LOADED, same[-1])
                self._index(new)
            else:
                read.append((file, new, content.first_line))
        if read and not policy.loads_again:
            heads = {new.head for _, new, _ in read}
            if policy.follows_growth:
                heads |= {line for *_, line in read} | {v.head for _, new, _ in read for v in history.get(new.path, ())}
            for old in self._tracked.with_heads({head for head in heads if head}):
                self._index(old)
        # Shorter files go first, since a longer one may continue them. Of equal files, the oldest is the original.
        for file, new, first_line in sorted(
            read, key=lambda one: (one[1].length, one[1].modified_ns, len(one[1].path))
        ):
            decisions[new.path] = decision = self._decide_one(file, new, history.get(new.path, []), first_line)
            if decision.verdict in (Verdict.NEW, Verdict.COPY):
                self._index(decision.delivery)
        return [self._unless_rotated(decisions[new.path]) for _, new in candidates]

    def _index(self, delivery: Delivery) -> None:
        self._by_head[delivery.head].append(delivery)
        self._by_digest[delivery.head, delivery.digest].append(delivery)

    def _decide_one(self, file: SourceFile, new: Delivery, versions: list[Delivery], first_line: str) -> Decision:
        policy = self._policy
        if policy.on_changed != "replace" and not policy.follows_growth:
            versions = [old for old in versions if not old.is_archived]
        same = [] if policy.loads_again else [old for old in versions if old.digest == new.digest]
        if same and not self._is_sent_again(new, same, versions[-1]):
            return Decision(file, new, Verdict.LOADED, same[-1])
        if (
            policy.follows_growth
            and not policy.loads_again
            and (grown := self._growth(file, new, versions, first_line))
        ):
            return grown
        last = next((old for old in reversed(versions) if old.size), None)
        original = next(
            (old for old in (*same[::-1], *self._by_digest[new.head, new.digest]) if self._is_same_source(new, old)),
            None,
        )
        if original and policy.on_duplicate != "load" and self._tracked.has_rows(file):
            verdict = Verdict.COPY if policy.on_duplicate else Verdict.HELD
            return Decision(file, self._as_copy(new, original), verdict, original)
        if last is None or policy.loads_again:
            return Decision(file, new, Verdict.NEW, last)
        has_policy = bool(last.digest) if policy.on_changed == "grow" else policy.on_changed is not None
        return Decision(file, new, Verdict.NEW if has_policy else Verdict.CHANGED, last)

    def _is_sent_again(self, new: Delivery, same: Sequence[Delivery], last: Delivery) -> bool:
        """Whether a path's known bytes are a duplicate, and not just the loaded file still lying there."""
        if self._policy.on_changed != "append":
            return False
        if new.business_date is None:
            return same[-1] is not last
        is_new_date = all(old.business_date != new.business_date for old in same)
        return is_new_date and new.modified_ns != same[-1].modified_ns

    def _is_same_source(self, new: Delivery, old: Delivery) -> bool:
        """Whether equal bytes would mean equal rows, so that `new` may be a duplicate or a continuation of `old`."""
        is_picked_apart = new.picked_by and old.picked_by and new.picked_by != old.picked_by
        # Under `replace`, a path's known bytes that get this far were replaced, and are meant to come back.
        is_replaced = self._policy.on_changed == "replace" and old.path == new.path and not old.job
        return not (is_picked_apart or is_replaced)

    def _growth(self, file: SourceFile, new: Delivery, versions: list[Delivery], first_line: str) -> Decision | None:
        """Finds the longest loaded part that the file begins with, under its own name or an earlier one."""
        alike = [*versions, *self._by_head[new.head], *self._by_head[first_line]]
        shorter = [old for old in alike if not old.job and 0 < (old.length or 0) <= (new.length or 0)]
        if not (
            shorter := [old for old in shorter if self._is_same_source(new, old)]
        ) or not self._tracked.can_continue(file):
            return None
        for old, ends_a_line in reversed(list(loaded_parts(file, shorter))):
            # If more was loaded after this part, the file has lost or changed those records.
            was_continued = old.rows and any(
                one == old and later.start == old.length for one, later in pairwise(versions)
            )
            if old.path == new.path and self._policy.on_changed == "grow" and (was_continued or not ends_a_line):
                return Decision(file, new, Verdict.CHANGED, old)
            if ends_a_line and self._continues(new, old):
                verdict = Verdict.COPY if old.length == new.length else Verdict.NEW
                continued = replace(new, start=old.length or 0, original=old.path)
                if old.head != new.head:  # It had only one line. `_unless_rotated` looks under that head.
                    self._by_head[old.head].append(continued)
                return Decision(file, continued, verdict, old)
        return None

    def _continues(self, new: Delivery, old: Delivery) -> bool:
        """Whether `new`, which begins with the bytes of `old`, is the same file.

        Unless the files are known to be logs, another path's file counts only once that path no longer holds it.
        """
        is_log, loads_copies = self._policy.on_changed == "grow", self._policy.on_duplicate == "load"
        has_grown = old.length != new.length
        if old.path == new.path:
            return is_log or has_grown
        if is_log and not loads_copies:
            return True
        if old.is_archived:
            return False
        if (successor := self._tracked.find(old.path)) is None:
            return is_log or has_grown
        return (is_log or has_grown or not loads_copies) and not any(loaded_parts(successor, [old]))

    def _unless_rotated(self, decision: Decision) -> Decision:
        """A changed file is a new one if its earlier content has been rotated to another name."""
        if decision.verdict is not Verdict.CHANGED or not (old := decision.earlier):
            return decision
        moved = (one for one in self._by_head[old.head] if one.original == old.path != one.path)
        return decision._replace(verdict=Verdict.NEW) if any(one.start == old.length for one in moved) else decision

    def _as_copy(self, new: Delivery, original: Delivery) -> Delivery:
        """A file that was only renamed takes over the marker, so that a correction of it replaces those rows."""
        is_renamed = new.modified_ns == original.modified_ns and self._tracked.find(original.path) is None
        return replace(
            new, start=new.length or 0, original=original.path, marker=original.marker if is_renamed else None
        )


def current_versions(deliveries: Iterable[Delivery]) -> dict[str, list[Delivery]]:
    """Each path's versions that have not been replaced, oldest first."""
    history: dict[str, list[Delivery]] = {}
    for new in deliveries:
        versions = history.pop(new.path, [])
        if new.marker:
            versions = [old for old in versions if new.marker != (old.marker or _dated_marker(old))]
        if new.size != _FORGOTTEN:
            versions.append(new)
            history[new.path] = versions
    return history


def has_same_bytes(file: SourceFile, old: Delivery) -> bool:
    now = Delivery(old.path, file.size, file.modified_ns, stamp=file.stamp)
    return _is_untouched(now, old) or (old.digest is not None and read_content(file).digest == old.digest)


def _dated_marker(delivery: Delivery) -> str:
    """What format 1 called a version that had been loaded without a marker."""
    return " ".join(filter(None, (delivery.path, delivery.business_date)))


def _is_untouched(new: Delivery, old: Delivery) -> bool:
    if old.digest is None:  # Format 1 kept only these.
        return (old.size, old.modified_ns) == (new.size, new.modified_ns)
    return old.stamp is not None and old.stamp == new.stamp


def _content_of(delivery: Delivery) -> Content | None:
    return Content(delivery.digest, delivery.length or 0, delivery.head or "") if delivery.digest else None


def _has_settled(file: SourceFile) -> bool:
    """Whether the stamp can be trusted. With times in whole seconds, a second write may leave it unchanged."""
    return bool(file.modified_ns % 10**9) or abs(time.time_ns() - file.modified_ns) > COARSEST_CLOCK_NS
