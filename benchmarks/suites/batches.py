"""Job groups against dlt, and what scheduling, audit and a long history cost."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from itertools import chain, pairwise
from pathlib import Path
from statistics import median

from benchmarks import contenders
from benchmarks.measuring import Comparison, measure
from benchmarks.orders import write_home, write_orders

JOBS, DAYS, RUNS = 100, 1000, 1_000_000
LOOKS = ["runs", "runs name=job_7", "runs status=FAILED", "runs batch=5000", "runs environment=none", "batches"]


def compare(work):
    file = write_orders(work / "small.csv", 1000)
    ours, theirs = measure(group_of_loads, file), measure(dlt_loads, file, repeats=1)
    yield Comparison(f"A group of {JOBS} loads of 1,000 rows", ours.seconds, "dlt", theirs.seconds, 20)
    idle = measure(group_of_idle_jobs, file, repeats=5).seconds
    yield Comparison("Scheduling and audit, per job", idle / JOBS, "the budget", 0.01, at_most=1)
    yield Comparison("`init batch` for 3,650 dates", measure(ten_years, file).seconds, "the budget", 1, at_most=1)

    home = write_history(work / "history")
    for words in LOOKS:
        seconds = measure(look, home, words, repeats=5).seconds
        yield Comparison(f"`{words}` over {RUNS:,} runs", seconds, "the budget", 0.1, at_most=1)

    early, late = backfills_in_turns(work, file)
    yield Comparison(f"Day {DAYS:,} of a backfill that appends a file a day", late, "day 10", early, at_most=1.5)


def write_batch_home(root, inbox, entries):
    """The group `all`, which is also the only stage of the only context."""
    from guzzle_magic import Guzzle

    write_home(root, inbox)
    job = json.loads((root / "conf/default/jobs/append.yml").read_text())
    job["target"]["properties"]["table"] = "${table}"
    context = {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": ["all"]}]}
    files = {
        "jobs/append": job,
        "batch-config/job-groups/all": {"jobs": [{"append": {"job_parameters": entry}} for entry in entries]},
        "batch-config/common": {"context_stage_mappings": [context]},
    }
    for name, content in files.items():
        path = root / f"conf/default/{name}.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return Guzzle(root)


def tables_from(file):
    return [{"file": Path(file).name, "table": f"orders_{number}"} for number in range(JOBS)]


def group_of_loads(file):
    while True:
        with contenders.scratch(file) as home:
            guzzle = write_batch_home(home, Path(file).parent, tables_from(file))
            yield lambda guzzle=guzzle: guzzle.run_job_group("all")
            for number in range(JOBS):
                contenders.expect_rows(home / f"lake/shop/orders_{number}", 1000)


def dlt_loads(file):
    """A run for each table, since each of our jobs also succeeds, fails and is recorded on its own."""
    while True:
        with contenders.scratch(file) as folder:
            contenders.dlt_run(folder / "warm", file)
            yield lambda folder=folder: [contenders.dlt_run(folder / str(number), file) for number in range(JOBS)]
            contenders.expect_rows(folder / f"{JOBS - 1}/lake/shop/orders", 1000)


def group_of_idle_jobs(file):
    """Everything but the load itself: each job is planned, read, given an engine and recorded."""
    from guzzle_magic.jobs.ingestion.job import IngestionJob

    IngestionJob.run = lambda job, context: None
    with contenders.scratch(file) as home:
        guzzle = write_batch_home(home, home, tables_from(file))
        while True:
            yield lambda: guzzle.run_job_group("all")


def ten_years(file):
    while True:
        with contenders.scratch(file) as home:
            guzzle = write_batch_home(home, home, tables_from(file))
            yield lambda guzzle=guzzle: guzzle.init_batch(start_date="2010-01-01", increments=3650)
            assert len(guzzle.command("batches", "limit=9999")) == 3650


def write_history(home):
    """10,000 batches of 100 jobs each, of which one in a thousand failed."""
    write_batch_home(home, home, [{}]).init_batch(start_date="2000-01-01", increments=RUNS // JOBS)
    with closing(sqlite3.connect(home / ".guzzle/repository.db")) as database, database:
        database.execute("PRAGMA cache_size = -1000000")
        database.execute(f"""
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {RUNS})
            INSERT INTO job_info (job_instance_id, batch_id, name, module, environment, stage, label, status, engine,
                message, business_date, start_time, rows_read, rows_rejected, inserted, updated, deleted,
                started_by, config_commit, config_modified, is_served)
            SELECT n, n / {JOBS}, 'job_' || (n % {JOBS}), 'ingestion', 'default', 'STG', '',
                   iif(n % 1000, 'SUCCESS', 'FAILED'), 'embedded', '', datetime('2000-01-01', (n / {JOBS}) || ' days'),
                   datetime('2020-01-01', n || ' minutes'), 0, 0, 0, 0, 0, 'bench', '', 0, 0
            FROM numbers""")
    return home


def look(home, words):
    from guzzle_magic import Guzzle

    while True:
        yield lambda: repr(Guzzle(home).command(*words.split()))


def backfills_in_turns(work, file):
    """The seconds of a day around day 10 of one backfill, and of one of the last days of another."""
    backfills = Backfill(work / "young", file), Backfill(work / "old", file)
    for backfill, days in zip(backfills, (1, DAYS - 18), strict=True):
        backfill.run(days)
    turns = [[backfill.run(3) for backfill in backfills] for _ in range(6)]
    contenders.expect_rows(work / "old/lake/shop/orders", 1000 * DAYS)
    return [median(chain(*seconds)) for seconds in zip(*turns, strict=True)]


class Backfill:
    def __init__(self, home, file):
        self._inbox, self._file, self._next = home / "inbox", file, date(2020, 1, 1)
        self._guzzle = write_batch_home(home, self._inbox, [{"file": "${business_date[0..9]}.csv", "table": "orders"}])
        self._inbox.mkdir()

    def run(self, days):
        """The seconds from the start of each day's stage to that of the next."""
        for batch in self._guzzle.init_batch(start_date=str(self._next), increments=days).batches:
            shutil.copy(self._file, self._inbox / f"{batch.business_date.date()}.csv")
        self._next += timedelta(days)
        stages = self._guzzle.run_stage().runs
        return [(later.start_time - run.start_time).total_seconds() for run, later in pairwise(stages)]
