"""The selectors `name`, `name+`, `+name` and `tag:NAME`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from guzzle_magic.errors import UsageError, nearest
from guzzle_magic.orchestration.dependencies import Edge

TAG = "tag:"


def is_selector(text: str) -> bool:
    """Whether it is more than a job's name."""
    return text.startswith(("+", TAG)) or text.endswith("+")


def selected(
    selectors: Sequence[str], tags: Mapping[str, Collection[str]], edges: Callable[[], Sequence[Edge]]
) -> list[str]:
    """The jobs that any of the selectors matches, in name order. `tags` has an entry for every job."""
    chosen, edges = set(), cache(edges)
    for selector in selectors:
        if selector in tags:
            chosen.add(selector)
            continue
        chosen |= (named := _named(selector.removeprefix("+").removesuffix("+"), tags))
        if selector.startswith("+"):
            chosen |= _reachable(named, ((edge.target, edge.source) for edge in edges()))
        if selector.endswith("+"):
            chosen |= _reachable(named, ((edge.source, edge.target) for edge in edges()))
    return sorted(chosen)


def _named(text: str, tags: Mapping[str, Collection[str]]) -> set[str]:
    if not text.startswith(TAG):
        if text not in tags:
            raise UsageError(f"There is no job '{text}'.", cure=nearest(text, tags))
        return {text}
    tag = text.removeprefix(TAG)
    if not (tagged := {name for name, own in tags.items() if tag in own}):
        raise UsageError(f"No job has the tag '{tag}'.", cure=nearest(tag, {t for own in tags.values() for t in own}))
    return tagged


def _reachable(starts: set[str], links: Iterable[tuple[str, str]]) -> set[str]:
    following = defaultdict(list)
    for source, target in links:
        following[source].append(target)
    reached, pending = set(starts), list(starts)
    while pending:
        new = set(following[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached
