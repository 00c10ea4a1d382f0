"""Works on the next few items of a stream while the caller uses this one."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
THREADS = min(max(os.cpu_count() or 2, 2), 8)


def map_ahead(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, for work that lets other threads run. Unlike an executor's, it holds only a few items."""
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
