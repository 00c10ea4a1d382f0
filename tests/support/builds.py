"""Plays random edits, loads, changes by hand, undos and kills on a random project.

`python -m support.builds FOLDER SEED...` prints what it did. The expected rows come from running each model's SQL in
SQLite, from the files that were sent. Each command runs in a fork of this process, which starts no thread.
"""

import json
import random
import sqlite3
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.orchestration.build import runner, steps  # noqa: F401 - Imported once, for all forks.
from guzzle_magic.repository.records import new_id
from support.crashes import fork, was_killed
from support.home import Home, in_order
from support.repairs import die_after

ROUNDS = 6


class RandomProject:
    """Files are appended to `landed`. `journal` appends each delivery's rows, which `latest` holds in turn."""

    def __init__(self, root, seed):
        self.home, self.chance, self.tally = Home(root), random.Random(seed), Counter()
        self.deliveries, self.builds, self.may_differ = [], [], False
        self.names = [f"m{number}" for number in range(self.chance.randint(3, 5))]
        self.views = {name for name in self.names if self.chance.random() < 0.2}
        self.queries = {}
        self.home.ingestion({"k": "bigint", "v": "bigint"}, name="land", target={"properties": {"table": "landed"}})
        self.home.code("latest.sql", "SELECT k, v FROM landed WHERE k >= (SELECT max(k) - max(k) % 10 FROM landed)")
        self.edit_the_append()
        for name in self.names:
            self.edit(name)
        self.load()

    def edit(self, name=None):
        chance = self.chance
        name = name or chance.choice(self.names)
        one, other = (chance.choice(["landed", *self.names[: self.names.index(name)]]) for _ in range(2))
        n = chance.randint(2, 4)
        self.queries[name] = chance.choice(
            [
                f"SELECT k, v + {n} AS v FROM {one}",
                f"SELECT k, v, v * {n} AS extra FROM {one} WHERE k % {n} > 0",
                f"SELECT * FROM {one}",
                f"SELECT k, k * {n} AS v FROM {one}",
                f"SELECT k % {n} AS k, sum(v) AS v FROM {one} GROUP BY k % {n}",
                f"SELECT a.k, a.v + b.v AS v FROM {one} a JOIN {other} b ON a.k = b.k",
            ]
        )
        self.comment(name)

    def comment(self, name=None):
        name = name or self.chance.choice(self.names)
        header = "/*---\ntarget: {operation: view}\n---*/\n" * (name in self.views)
        self.home.code(f"{name}.sql", f"{header}-- {self.chance.random()}\n{self.queries[name]}")

    def edit_the_append(self):
        query = f"SELECT k, v FROM latest WHERE v > {-self.chance.randint(1, 99)}"
        self.home.code("journal.sql", f"/*---\ntarget: {{operation: append}}\n---*/\n{query}")

    def load(self):
        """One delivery at a time, so that each has its turn in `latest`."""
        if not self.may_differ:
            first = 10 * len(self.deliveries)
            rows = [(first + key, self.chance.randrange(50)) for key in range(self.chance.randint(1, 4))]
            self.home.file(f"{first}.csv", "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows))
            self.deliveries.append(rows)
            self.may_differ = True

    def change_by_hand(self):
        table = self.chance.choice([name for name in ("latest", *self.names) if name not in self.views])
        statement = self.chance.choice(
            [
                "DELETE FROM {} WHERE k % 2 = 0",
                "UPDATE {} SET v = v + 100",
                "DROP TABLE {}",
                "OPTIMIZE {}",
                "RESTORE TABLE {} TO VERSION AS OF 0",
            ]
        )
        if self.home.path(table).exists():
            assert not was_killed(fork(lambda: self.home.guzzle.sql(statement.format(table))))

    def undo(self):
        """It is refused where later writes would be lost. Taking a delivery back counts as that round's load."""

        def work():
            try:
                self.home.guzzle.command("undo", str(self.builds[-1]), "--yes")
            except GuzzleError as error:
                assert "Later writes would be lost" in str(error), error

        if self.builds and not self.may_differ:
            self.may_differ = True
            assert not was_killed(fork(work))

    def build(self, steps_to_live=None):
        def work():
            if steps_to_live is not None:
                die_after(steps_to_live)
            self.home.guzzle.build(job_instance_id=run_id)

        run_id = new_id()
        return None if was_killed(fork(work)) else run_id

    def play(self):
        acts = [self.edit, self.edit, self.comment, self.edit_the_append, self.load, self.change_by_hand, self.undo]
        for _ in range(ROUNDS):
            while self.chance.random() < 0.5 and not self.build(self.chance.randrange(40)):
                self.tally["kills"] += 1
            self.builds.append(self.build())
            self.may_differ = False
            assert not was_killed(fork(self.check))
            for act in self.chance.sample(acts, self.chance.randint(1, 3)):
                self.tally[act.__name__] += 1
                act()
        return self.tally

    def check(self):
        home, sent = self.home, [row for rows in self.deliveries for row in rows]
        model = sqlite3.connect(":memory:")
        model.execute("CREATE TABLE landed (k, v)")
        model.executemany("INSERT INTO landed VALUES (?, ?)", sent)
        assert home.rows(table="landed") == home.rows(table="journal") == sent
        for name in self.names:
            model.execute(f"CREATE TABLE {name} AS {self.queries[name]}")
            expected = in_order(model.execute(f"SELECT * FROM {name}"))
            assert name in self.views or home.rows(table=name) == expected, (name, self.queries)
        versions = partial(_versions, home)
        before = versions()
        assert (home.guzzle.build().ran, versions()) == ([], before)


def _versions(home):
    return {log.parent.name: DeltaTable(log.parent).version() for log in home.path("").glob("*/_delta_log")}


if __name__ == "__main__":
    folder, *seeds = sys.argv[1:]
    print(json.dumps(sum((RandomProject(Path(folder, seed), int(seed)).play() for seed in seeds), Counter())))
