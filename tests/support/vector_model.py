"""Random changes to a table with deletion vectors, by every writer, beside a plain model of its rows."""

import random
from collections import Counter

import pyarrow as pa
from deltalake import DeltaTable

from guzzle_magic import GuzzleError
from support.home import in_order

SCHEMA = {"k": pa.int64(), "area": pa.string(), "v": pa.int64()}
KEYS, AREAS = 600, ["north", "so uth", None]


def vectors(path):
    """The number of deleted rows of each file that has a vector."""
    actions = pa.table(DeltaTable(path).get_add_actions())
    logged = actions["deletion_vector"].to_pylist() if "deletion_vector" in actions.column_names else []
    return [vector["cardinality"] for vector in logged if vector]


class VectorModel:
    def __init__(self, home, seed, spark=None):
        self.home, self.spark, self.chance = home, spark, random.Random(seed)
        self.layout = {"partition_columns": "area"} if seed % 2 else {}
        self.rows, self.versions, self.last_run, self.done = {}, {}, None, Counter()
        self.merge_job(range(0, KEYS, 2))
        self.versions, self.last_run = {home.version(): dict(self.rows)}, None
        self.vacuumed_at = -1

    def step(self, steps, *writer):
        action = self.chance.choice(steps)
        before, last_run = self.home.version(), self.last_run
        getattr(self, action)(*writer)
        if self.last_run is last_run:
            self.last_run = None
        if self.home.version() != before:
            self.versions[self.home.version()] = dict(self.rows)
        self.done.update([action, *["with vectors"] * bool(vectors(self.home.path()))])
        self.check()

    def check(self):
        expected = _listed(self.rows)
        assert self.read("out") == expected
        assert self.home.rows(*SCHEMA) == expected
        assert DeltaTable(self.home.path()).count() == len(expected)
        version = self.chance.choice([v for v in self.versions if v >= self.vacuumed_at])
        assert self.read(f"out VERSION AS OF {version}") == _listed(self.versions[version])
        low = self.chance.randrange(KEYS)
        northern = [row for row in expected if row[0] > low and row[1] == "north"]
        assert self.read(f"out WHERE k > {low} AND area = 'north'") == northern
        # These could be answered from the log's statistics, which still count the deleted rows.
        summary, totals = "SELECT count(*), min(k), max(k) FROM {}", (len(expected), min(self.rows), max(self.rows))
        assert tuple(self.sql(summary.format("out")).to_json()[0].values()) == totals
        if self.spark:
            assert in_order(map(tuple, self.on_spark("SELECT k, area, v FROM {}"))) == expected
            assert self.on_spark(summary)[0][:] == totals
            assert self.on_spark(f"SELECT count(*) FROM {{}} WHERE k > {low} AND area = 'north'")[0][0] == len(northern)

    def read(self, table):
        return in_order(
            tuple(row.values()) for row in self.sql(f"SELECT k, area, v FROM {table}").to_arrow().to_pylist()
        )

    def sql(self, statement):
        return self.home.guzzle.sql(statement)

    def on_spark(self, statement):
        return self.spark.sql(statement.format(f"delta.`{self.home.path()}`")).collect()

    def some_keys(self):
        return self.chance.sample(range(KEYS), self.chance.choice([1, 3, 8, 40, 40, 350]))

    def new_rows(self, keys):
        return {k: (self.chance.choice(AREAS), self.chance.randrange(10**6)) for k in keys}

    def merge_job(self, keys=None):
        before, new = dict(self.rows), self.new_rows(keys or self.some_keys())
        self.home.put("src", _listed(new), SCHEMA)
        properties = {"deletion_vectors": True}
        self.home.processing("merge", primary_key_columns="k", incremental=True, properties=properties, **self.layout)
        run = self.home.run()
        assert (run.inserted, run.updated) == (len(new.keys() - before.keys()), len(new.keys() & before.keys()))
        self.rows, self.last_run = before | new, (run.run.job_instance_id, before)

    def undo(self):
        if self.last_run is None:
            self.merge_job()
        run_id, self.rows = self.last_run
        self.home.guzzle.command("undo", str(run_id), "--yes")
        self.last_run = None

    def delete(self, run=None):
        keys = self.some_keys()[:100]
        (run or self.ours)(f"DELETE FROM {{}} WHERE k IN ({', '.join(map(str, keys))})")
        self.rows = {k: row for k, row in self.rows.items() if k not in keys}

    def update(self, run=None):
        every = self.chance.choice([3, 17, 101])
        (run or self.ours)(f"UPDATE {{}} SET v = v + 1 WHERE k % {every} = 1")
        self.rows |= {k: (area, v + 1) for k, (area, v) in self.rows.items() if k % every == 1}

    def merge(self, run=None):
        keys = self.some_keys()[:40]
        (run or self.ours)(
            f"MERGE INTO {{}} t USING (SELECT explode(array({', '.join(map(str, keys))})) AS k) s ON s.k = t.k"
            " WHEN MATCHED AND t.v % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET area = 'north'"
            " WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, 1)"
        )
        for k in keys:
            if k not in self.rows:
                self.rows[k] = (None, 1)
            elif (v := self.rows.pop(k)[1]) % 2:
                self.rows[k] = ("north", v)

    def replace_where(self):
        self.ours("INSERT INTO {} REPLACE WHERE k < 20 SELECT 7 AS k, 'north' AS area, 7 AS v")
        self.rows = {k: row for k, row in self.rows.items() if k >= 20} | {7: ("north", 7)}

    def overwrite(self):
        self.ours("INSERT OVERWRITE {0} SELECT k, area, v + 1 FROM {0}")
        self.rows = {k: (area, v + 1) for k, (area, v) in self.rows.items()}

    def optimize(self, run=None):
        where = " WHERE area = 'north'" if self.layout else ""
        (run or self.ours)("OPTIMIZE {}" + self.chance.choice(["", where, " ZORDER BY (v)"]))

    def restore(self, run=None):
        version = self.chance.choice([v for v in self.versions if v >= self.vacuumed_at] if run else [*self.versions])
        try:
            (run or self.ours)(f"RESTORE TABLE {{}} TO VERSION AS OF {version}")
            self.rows = dict(self.versions[version])
        except GuzzleError:
            assert version < self.vacuumed_at

    def vacuum(self, run=None):
        self.vacuumed_at = max(self.versions)
        keeping = "ALTER TABLE {{}} SET TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval {} days')"
        self.ours(keeping.format(0))
        (run or self.ours)("VACUUM {}")
        self.ours(keeping.format(7))

    def switch(self):
        self.ours(f"ALTER TABLE {{}} SET TBLPROPERTIES ('delta.enableDeletionVectors' = {self.chance.random() < 0.6})")

    def ours(self, statement):
        self.sql(statement.format("out"))

    def by_deltalake(self):
        table, kind = DeltaTable(self.home.path()), self.chance.randrange(6)
        if kind == 0:
            table.delete("k % 50 = 2")
            self.rows = {k: row for k, row in self.rows.items() if k % 50 != 2}
        elif kind == 1:
            table.update({"v": "0"}, predicate="k < 30")
            self.rows |= {k: (area, 0) for k, (area, _) in self.rows.items() if k < 30}
        elif kind == 2:
            new = self.new_rows(self.some_keys())
            self.home.put("src", _listed(new), SCHEMA)
            merger = table.merge(self.home.arrow("src"), "s.k = t.k", "s", "t")
            merger.when_matched_update_all().when_not_matched_insert_all().execute()
            self.rows |= new
        elif kind == 3:
            table.optimize.compact()
        elif kind == 4:
            table.create_checkpoint()
        else:
            self.vacuum(lambda _: DeltaTable(self.home.path()).vacuum(dry_run=False))


def _listed(rows):
    return in_order((k, *row) for k, row in rows.items())
