"""Decides which of a group's steps start, and when."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from guzzle_magic.orchestration.dependencies import Edge
from guzzle_magic.orchestration.group_file import When
from guzzle_magic.repository.records import Status


class Dispatcher:
    """Steps are known by their labels, and start in list order as far as the edges allow."""

    def __init__(
        self,
        labels: Sequence[str],
        edges: Sequence[Edge],
        done: Collection[str],
        *,
        halts: bool,
        empty: Sequence[str] = (),
    ) -> None:
        """`done` ended well in an earlier attempt. With `halts`, a failure lets only its handlers start.

        The `empty` ones have nothing to do, and succeed when their turn comes.
        """
        self._places = {label: place for place, label in enumerate([*empty, *labels])}
        self._halts, self._empty = halts, empty
        self._unmet = Counter(edge.target for edge in edges)
        self._after: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            self._after[edge.source].append(edge)
        self._ready = [(place, label) for label, place in self._places.items() if not self._unmet[label]]
        self._first_failure: str | None = None
        self._handlers: set[str] = set()
        self._reasons: dict[str, str] = {}
        self.statuses = dict.fromkeys(done, Status.SUCCESS)
        for label in done:
            self._release(label)

    def take(self) -> str | None:
        """The next step that may start, if there is one now."""
        while self._ready:
            _, label = heapq.heappop(self._ready)
            if label in self.statuses:
                continue
            if self._halts and self._first_failure and label not in self._handlers:
                self._skip(label, f"The group halted when {self._first_failure} failed.")
            elif label in self._empty:
                self.end(label, Status.SUCCESS)
            else:
                return label
        return None

    def end(self, label: str, status: Status) -> None:
        self.statuses[label] = status
        if status.is_failure:
            self._first_failure = self._first_failure or label
        self._release(label)

    def why_not_started(self, label: str) -> str:
        return self._reasons.get(label, "The group was stopped.")

    def _release(self, label: str) -> None:
        status = self.statuses[label]
        for edge in self._after[label]:
            if not edge.lets_through(status):
                outcome = "runs only if {} fails" if edge.when is When.FAILED_ABORTED else "needs {}, which failed"
                self._skip(edge.target, f"It {outcome.format(label)}.")
                continue
            if edge.when is not When.SUCCESS_WARNING or label in self._handlers:
                self._handlers.add(edge.target)
            self._unmet[edge.target] -= 1
            if not self._unmet[edge.target]:
                heapq.heappush(self._ready, (self._places[edge.target], edge.target))

    def _skip(self, label: str, reason: str) -> None:
        pending = [(label, reason)]
        while pending:
            label, reason = pending.pop()
            if label not in self.statuses:
                self.statuses[label], self._reasons[label] = Status.NOT_STARTED, reason
                pending += [(edge.target, f"It needs {label}, which did not run.") for edge in self._after[label]]
