"""Plays random edits, loads, changes by hand, undos and kills on a random project.

`python -m support.builds FOLDER SEED...` prints what it did. The expected rows come from running each model's SQL in
SQLite, from the files that were sent and the table `facts`.
Each command runs in a fork of this process, which starts no thread.
"""

import json
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from guzzle_magic.orchestration.build import runner, steps  # noqa: F401 - Imported once, for all forks.
from guzzle_magic.repository.records import new_id
from support.crashes import fork, was_killed
from support.home import Home, in_order
from support.repairs import die_after

ROUNDS = 8
VECTORS = "delta.enableDeletionVectors = true"


class RandomProject:
    """Files are appended to `landed`. `journal` appends each delivery's rows, which `latest` holds in turn.

    `facts` is changed only by hand, mostly by inserts, so that the models over it are often refreshed incrementally.
    """

    def __init__(self, root, seed):
        self.home, self.chance, self.tally = Home(root), random.Random(seed), Counter()
        self.deliveries, self.builds, self.may_differ = [], [], False
        self.names = [f"m{number}" for number in range(self.chance.randint(3, 5))]
        self.views = {name for name in self.names if self.chance.random() < 0.2}
        self.queries = {}
        self.home.ingestion({"k": "bigint", "v": "bigint"}, name="land", target={"properties": {"table": "landed"}})
        self.home.code("latest.sql", "SELECT k, v FROM landed WHERE k >= (SELECT max(k) - max(k) % 10 FROM landed)")
        self.has_vectors = self.chance.random() < 0.5
        self.sql("CREATE TABLE facts (k bigint, v bigint)" + f" TBLPROPERTIES ({VECTORS})" * self.has_vectors)
        self.insert()
        self.edit_the_append()
        for name in self.names:
            self.edit(name)
        self.load()

    def edit(self, name=None):
        chance = self.chance
        name = name or chance.choice(self.names)
        one, other = (
            chance.choice(["landed", "facts", "facts", *self.names[: self.names.index(name)]]) for _ in range(2)
        )
        n = chance.randint(2, 4)
        self.queries[name] = chance.choice(
            [
                f"SELECT k, v + {n} AS v FROM {one}",
                f"SELECT k, v, v * {n} AS extra FROM {one} WHERE k % {n} > 0",
                f"SELECT * FROM {one}",
                f"SELECT k, k * {n} AS v FROM {one}",
                f"SELECT k % {n} AS k, sum(v) AS v FROM {one} GROUP BY k % {n}",
                f"SELECT a.k, a.v + b.v AS v FROM {one} a JOIN {other} b ON a.k = b.k",
                f"SELECT a.k, b.v FROM {one} a LEFT JOIN {other} b ON a.k = b.k",
                f"SELECT k, count(v) AS v FROM {one} WHERE k IS NULL OR v > {n} GROUP BY 1",
                f"SELECT min(k) AS k, max(v) AS v FROM {one}",
                f"SELECT k, sum(v) AS v FROM {one} GROUP BY k HAVING count(*) < {n}",
            ]
        )
        self.comment(name)

    def comment(self, name=None):
        name = name or self.chance.choice(self.names)
        target = "operation: view" if name in self.views else f"properties: {{deletion_vectors: {self.has_vectors}}}"
        text = self.chance.random()
        header = f"/*---\ndescription: {text}\ncolumns: {{v: {text}}}\ntarget: {{{target}}}\n---*/\n"
        self.home.code(f"{name}.sql", f"{header}-- {text}\n{self.queries[name]}")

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

    def sql(self, statement):
        def work():
            try:
                self.home.guzzle.sql(statement)
            except GuzzleError as error:
                assert statement.startswith("RESTORE") and self.tally["vacuum"], error

        assert not was_killed(fork(work))

    def any_table(self, *others):
        tables = [name for name in (*others, *self.names) if name not in self.views and self.home.path(name).exists()]
        return self.chance.choice(tables)

    def insert(self):
        def value():
            return self.chance.choice(["NULL", *range(6)])

        for _ in range(self.chance.randint(1, 2)):
            self.sql(f"INSERT INTO facts VALUES {', '.join(f'({value()}, {value()})' for _ in range(3))}")

    def delete(self):
        self.sql(f"DELETE FROM facts WHERE k = {self.chance.randrange(6)}")

    def compact(self):
        self.sql(f"OPTIMIZE {self.any_table('facts', 'facts', 'landed')}")

    def vacuum(self):
        table = self.home.path(self.any_table("facts", "facts", "landed", "latest"))
        assert not was_killed(fork(lambda: DeltaTable(table).vacuum(0, False, enforce_retention_duration=False)))

    def change_by_hand(self):
        table = self.any_table("latest", "facts")
        statement = self.chance.choice(
            [
                "DELETE FROM {} WHERE k % 2 = 0",
                "UPDATE {} SET v = v + 100",
                "DROP TABLE {}",
                "OPTIMIZE {}",
                "RESTORE TABLE {} TO VERSION AS OF 0",
            ]
        )
        if (table, statement) != ("facts", "DROP TABLE {}"):
            self.sql(statement.format(table))

    def undo(self):
        """It is refused where later writes would be lost, and after a VACUUM.

        Taking a delivery back counts as that round's load.
        """

        def work():
            try:
                self.home.guzzle.command("undo", str(self.builds[-1]), "--yes")
            except GuzzleError as error:
                assert "Later writes would be lost" in str(error) or self.tally["vacuum"], error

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
        acts += [self.insert, self.load, self.delete, self.compact, self.vacuum]
        for _ in range(ROUNDS):
            while self.chance.random() < 0.5 and not self.build(self.chance.randrange(40)):
                self.tally["kills"] += 1
            self.builds.append(self.build())
            self.may_differ = False
            assert not was_killed(fork(self.check))
            for act in [*self.chance.sample(acts, self.chance.randint(0, 3)), self.insert]:
                self.tally[act.__name__] += 1
                act()
        with closing(sqlite3.connect(self.home.root / ".guzzle/repository.db")) as history:
            query = "SELECT count(*) FROM job_info WHERE message LIKE '%refreshed incrementally%'"
            self.tally["incremental"] = history.execute(query).fetchone()[0]
        return self.tally

    def check(self):
        home, sent = self.home, [row for rows in self.deliveries for row in rows]
        model = sqlite3.connect(":memory:")
        model.execute("CREATE TABLE landed (k, v)")
        model.executemany("INSERT INTO landed VALUES (?, ?)", sent)
        model.execute("CREATE TABLE facts (k, v)")
        model.executemany("INSERT INTO facts VALUES (?, ?)", home.rows(table="facts"))
        assert home.rows(table="landed") == home.rows(table="journal") == sent
        for name in self.names:
            model.execute(f"CREATE TABLE {name} AS {self.queries[name]}")
            expected = in_order(model.execute(f"SELECT * FROM {name}"))
            assert name in self.views or home.rows(table=name) == expected, (name, self.queries)
            assert name in self.views or set(home.types(name).values()) == {"long"}
        versions = partial(_versions, home)
        before = versions()
        assert (home.guzzle.build().ran, versions()) == ([], before)


def _versions(home):
    return {log.parent.name: DeltaTable(log.parent).version() for log in home.path("").glob("*/_delta_log")}


if __name__ == "__main__":
    folder, *seeds = sys.argv[1:]
    print(json.dumps(sum((RandomProject(Path(folder, seed), int(seed)).play() for seed in seeds), Counter())))
