"""Repairs random histories while killing the repair. `python -m support.repairs FOLDER SEED...` prints the kills.

Each seed makes two homes. `right` gets good files. `repaired` gets one bad file, which is then corrected and either
undone or replayed. Both load one more day afterwards, which shows up any state that was left wrong. Every command runs
in a fork of this process, which has imported the libraries and started no thread. With SPARK_URL set, `repaired` is
loaded and repaired on that Spark Connect server.
"""

import json
import os
import random
import signal
import sys
from datetime import date
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from guzzle_magic import Guzzle
from guzzle_magic.engines.embedded import compaction, delta_target, file_writes
from guzzle_magic.engines.embedded.log_entries import LogEntry
from guzzle_magic.repair import (  # noqa: F401 - Imported once, for all forks.
    replay,
    rewind,
    table_versions,
    undo,
)
from guzzle_magic.repository.backend import StorePart
from support.batches import contexts, group
from support.crashes import fork, was_killed
from support.home import Home, framework

TABLES = ("landed", "landed_rejects", "today", "stock", "history", "copied", "counted", "recent")
KILLS = 3
SPARK_URL = os.environ.get("SPARK_URL")
COMPUTE = "connect" if SPARK_URL else "embedded"


class History:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.days = list(range(1, chance.randint(3, 5)))
        self.bad_day = chance.choice(self.days)
        self.undoes, self.has_vectors = seed % 2 == 0, seed % 4 < 2
        self.pattern = chance.choice(["*.csv", "${business_date[8..9]}.csv"])
        self.moves = {"processed_file_path": "done"} if chance.random() < 0.4 else {}
        self.is_full_merge = chance.random() < 0.5
        self.rows = {day: self._rows(day) for day in [*self.days, self.days[-1] + 1]}
        self.bad_rows, self.adds_column = self._rows(self.bad_day), chance.random() < 0.4

    def _rows(self, day):
        keys = self.chance.sample(range(5), self.chance.randint(1, 4))
        return [(key, self.chance.randrange(2), date(2024, 3, day)) for key in keys]

    def configure(self, home):
        columns = {"k": "int", "v": "int", "day": "date", "oops": {"data_type": "string", "optional": True}}
        target = {"properties": {"table": "landed"}}
        home.ingestion(columns, name="land", pattern=self.pattern, properties=self.moves, target=target, reject={})
        source = {"endpoint": "lake", "properties": {"table": "landed"}, "incremental_load": "day"}
        home.job("copied", {"job": "ingestion", "source": source, "target": _lake("copied")})
        keyed = {"primary_key_columns": ["k"], "incremental": not self.is_full_merge}
        dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts", version="w_version_key")
        count = ["CREATE TABLE IF NOT EXISTS counted (n bigint)", "INSERT INTO counted SELECT sum(v) FROM stock"]
        vectors = {"deletion_vectors": self.has_vectors}
        for table, operation, sql, more, properties in (
            ("today", "overwrite", "SELECT k, v, day FROM landed WHERE day = '${business_date[0..9]}'", {}, {}),
            ("stock", "merge", "SELECT k, v FROM today", keyed, {"post_sql": count} | vectors),
            (
                "history",
                "effective_date_merge",
                "SELECT k, v FROM today",
                keyed | {"additional_columns": dated},
                vectors,
            ),
            ("recent", "append", "SELECT * FROM today", {}, {}),
        ):
            home.processing(operation, name=table, sql=sql, properties={"table": table, **properties}, **more)
        keeping = {"housekeeping_column": "day", "reference_point": "max_value", "retention_strategies": ["2d"]}
        home.job("thin", {"job": "housekeeping", "housekeeping": _lake("recent") | keeping})
        group(home, "stg", ["land", "today", "copied"])
        group(home, "fnd", ["stock", "history", "recent", "thin"])
        stages = [{"name": name.upper(), "job_groups": [name]} for name in ("stg", "fnd")]
        contexts(home, {"context": {"system": "shop"}, "stages": stages})

    def deliver(self, home, day, is_bad=False):
        rows = [*self.bad_rows, ("worse", 0, "")] if is_bad else [*self.rows[day], *[("bad", day, "")] * (day % 2)]
        extra = ",oops" * (is_bad and self.adds_column)
        home.file(f"{day:02}.csv", f"k,v,day{extra}\n" + "".join(f"{k},{v},{d}{extra}\n" for k, v, d in rows))

    def run_days(self, home, days, bad_day=None):
        for day in days:
            self.deliver(home, day, day == bad_day)
            home.guzzle.init_batch(business_date=f"2024-03-{day:02}")
            home.guzzle.run_stage()

    def write_right(self, root):
        self.configure(home := Home(root))
        self.run_days(home, self.rows)

    def write_wrong(self, root):
        self.configure(home := Home(root, COMPUTE))
        if SPARK_URL:
            home.conf("instance/spark/connect", {"remote": SPARK_URL})
        self.run_days(home, self.days, self.bad_day)
        self.deliver(home, self.bad_day)
        ids = [str(b.batch_id) for b in home.guzzle.command("batches").batches if b.business_date.day >= self.bad_day]
        words = ["undo", *ids] if self.undoes else ["replay", f"from=2024-03-{self.bad_day:02}"]
        Path(root, "repair.json").write_text(json.dumps([*words, "--yes"]))

    def repair(self, root, steps_to_live=None):
        if steps_to_live is not None:
            die_after(steps_to_live)
        Guzzle(root, compute=COMPUTE).command(*json.loads(Path(root, "repair.json").read_text()))

    def carry_on(self, root):
        home = Home(root, COMPUTE)
        for day in [day for day in self.days if day >= self.bad_day] if self.undoes else ():
            home.guzzle.run_stage(business_date=f"2024-03-{day:02}", **{"guzzle.stage.resume": "y"})
        self.run_days(home, [self.days[-1] + 1])


def _lake(table):
    return {"endpoint": "lake", "properties": {"table": table}}


def die_after(steps, *more_changes):
    """A step ends just before or just after any lasting change: to the repository, a table or a file."""

    def step():
        nonlocal steps
        if (steps := steps - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(change):
        def deadly(*arguments, **options):
            step()
            result = change(*arguments, **options)
            step()
            return result

        return deadly

    for owner, name in (
        (StorePart, "_write"),
        (DeltaTable, "create_write_transaction"),
        (LogEntry, "commit"),
        (file_writes, "create_table_with_add_actions"),
        (table_versions.VersionedTable, "restore"),
        (rewind.MovedFile, "move_back"),
        *more_changes,
    ):
        setattr(owner, name, around(getattr(owner, name)))


def play(folder, seed):
    history, kills = History(seed), 0
    right, repaired = (Path(folder, str(seed), name) for name in ("right", "repaired"))
    for work in (partial(history.write_right, right), partial(history.write_wrong, repaired)):
        assert not was_killed(fork(work))
    for _ in range(KILLS):
        # The rewind takes some forty steps, and each date of a replay a hundred more.
        steps = history.chance.randrange(history.chance.choice([40] if history.undoes else [40, 160]))
        kills += was_killed(fork(partial(history.repair, repaired, steps)))
    for work in (history.repair, history.carry_on):
        assert not was_killed(fork(partial(work, repaired)))
    return kills


if __name__ == "__main__":
    # So that compaction falls among the few commits of these histories.
    delta_target.COMPACT_EVERY, compaction.MOST_SMALL_FILES = 2, 1
    folder, *seeds = sys.argv[1:]
    History(0).configure(warm := Home(Path(folder, "warm")))
    warm.guzzle.command("validate")  # Builds the models.
    print(json.dumps([play(folder, int(seed)) for seed in seeds]))
