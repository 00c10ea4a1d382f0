"""Work on other threads: reading ahead in a stream, and waits that can be stopped."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
THREADS = min(max(os.cpu_count() or 2, 2), 8)
POLL_SECONDS = 0.1


def map_ahead(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """A threaded `map` for work that releases the GIL. Unlike `Executor.map`, it reads only a few items ahead."""
    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:
        yield from map(work, first)  # Starting a thread would take longer than a small item.
        return
    ahead: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in chain(first, items):
            ahead.append(pool.submit(work, item))
            if len(ahead) > 2 * THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def stoppable_wait(call: Callable[[], Outcome], check: Callable[[], object], patience: float = POLL_SECONDS) -> Outcome:
    """Makes a blocking call, such as a request, and gives it up when `check` raises.

    `check` is first called after `patience` seconds. A call that is given up goes on until its own timeout, so it
    must be one step that does not retry.
    """
    outcome: Future[Outcome] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="guzzle-wait", daemon=True).start()
    while not wait([outcome], patience).done:
        check()
        patience = POLL_SECONDS
    return outcome.result()
