"""Runs `guzzle tail` on a home's inbox."""

import json
import time

import pytest

from guzzle_magic import GuzzleError

PATIENCE_SECONDS = 120


class Tail:
    def __init__(self, home, *destination):
        self.home, self.destination = home, destination
        self.source, self.inbox, self.ops = (
            home.root / "data/inbox",
            home.root / "data/inbox",
            home.root / ".guzzle/tail",
        )
        self.rule_file = home.root / "rule.json"
        self.rule()

    def rule(self, dest=None, **keys):
        """`dest` is laid over an append to shop.out."""
        self.rule_file.write_text(json.dumps({"Dest": {"Table": "shop.out", **(dest or {})}, **keys}, indent="\t"))
        return self

    def words(self, *flags):
        rule = () if "-d" in flags else ("-r", self.rule_file)
        return [*map(str, ("tail", "-s", self.source, *rule, *self.destination, "--settle", 0, *flags))]

    def __call__(self, *flags):
        return self.home.guzzle.command(*self.words(*flags))

    def fails(self, *fragments, flags=()):
        with pytest.raises(GuzzleError) as caught:
            self(*flags)
        for fragment in fragments:
            assert fragment in str(caught.value), caught.value
        return caught.value

    def names(self, folder=None):
        folder = self.ops / folder if folder else self.inbox
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def lines(*records, **one):
    """JSON lines, from (id, name) pairs or from one record's keys."""
    records = [{"id": number, "name": name} for number, name in records] or [one]
    return "".join(f"{json.dumps(record)}\n" for record in records)


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
