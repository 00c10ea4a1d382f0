"""Decides which of a group's steps start, and when."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from guzzle_magic.events import Listener, Progress
from guzzle_magic.orchestration.dependencies import Edge
from guzzle_magic.orchestration.group_file import RunCondition
from guzzle_magic.repository.records import Status
from guzzle_magic.runtime.cancellation import ActiveRun


class Dispatcher:
    """Hands out the labels of steps in list order, each once its dependencies are satisfied."""

    def __init__(
        self,
        labels: Sequence[str],
        edges: Sequence[Edge],
        done: Collection[str],
        *,
        halts: bool,
        empty: Sequence[str] = (),
    ) -> None:
        """The steps in `done` succeeded in an earlier attempt. Those in `empty` succeed without running.

        With `halts`, a failure stops every step except those that depend on `failed_aborted` or `completed`.
        """
        self._positions = {label: position for position, label in enumerate([*empty, *labels])}
        self._halts, self._empty = halts, empty
        self._unmet = Counter(edge.target for edge in edges)
        self._edges_from: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            self._edges_from[edge.source].append(edge)
        self._ready = [(position, label) for label, position in self._positions.items() if not self._unmet[label]]
        self._first_failure: str | None = None
        self._handlers: set[str] = set()
        self._reasons: dict[str, str] = {}
        self.statuses = dict.fromkeys(done, Status.SUCCESS)
        for label in done:
            self._release(label)

    def run(self, run_step: Callable[[str], Status], parallel: int, active: ActiveRun, listener: Listener) -> list[str]:
        """Runs steps in threads until none can start or the run is stopped. Returns them in starting order."""
        started: list[str] = []
        running: dict[Future[Status], str] = {}
        with ThreadPoolExecutor(parallel, "guzzle-job") as pool:
            while True:
                while len(running) < parallel and not active.stop.is_set() and (label := self.take()):
                    started.append(label)
                    running[pool.submit(run_step, label)] = label
                if not running:
                    return started
                ended, total = len(self.statuses), len(self._positions)
                listener(Progress(active.run.job_instance_id, active.run.name, f"{ended} of {total}", ended / total))
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self.end(running.pop(future), future.result())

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
        for edge in self._edges_from[label]:
            if not edge.is_satisfied_by(status):
                outcome = (
                    "runs only if {} fails" if edge.when is RunCondition.FAILED_ABORTED else "needs {}, which failed"
                )
                self._skip(edge.target, f"It {outcome.format(label)}.")
                continue
            if edge.when is not RunCondition.SUCCESS_WARNING or label in self._handlers:
                self._handlers.add(edge.target)
            self._unmet[edge.target] -= 1
            if not self._unmet[edge.target]:
                heapq.heappush(self._ready, (self._positions[edge.target], edge.target))

    def _skip(self, label: str, reason: str) -> None:
        pending = [(label, reason)]
        while pending:
            label, reason = pending.pop()
            if label not in self.statuses:
                self.statuses[label], self._reasons[label] = Status.NOT_STARTED, reason
                pending += [(edge.target, f"It needs {label}, which did not run.") for edge in self._edges_from[label]]
