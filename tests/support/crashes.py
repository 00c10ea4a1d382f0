"""Runs a backfill while killing it. `python -m support.crashes HOME SEED KILLS` prints what it did, as JSON.

With KILLS as `commits`, each job of each day dies once just before its Delta commit and once just after.
With a number, that many kills fall at random moments. Attempts are forked from a process that has already
imported the libraries, and that has started no threads.
"""

import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from guzzle_magic import Guzzle
from guzzle_magic.engines.embedded import engine, file_writes  # noqa: F401 - Imported once, for all attempts.
from guzzle_magic.events import JobFinished, JobStarted
from guzzle_magic.jobs.ingestion import run  # noqa: F401
from guzzle_magic.orchestration import stages  # noqa: F401
from support.batches import contexts, group
from support.home import framework

TABLES = ("landed", "landed_rejects", "today", "journal", "stock", "history", "totals")
JOBS_A_DAY = 6


def write_backfill(home, days):
    """Three stages with appends from files and from SQL, an overwrite, merges and SCD2. Gives the valid rows."""
    chance, rows = random.Random(1), []
    dates = [date(2024, 3, 1) + timedelta(number) for number in range(days)]
    for day in dates:
        todays = [(key, chance.randrange(3), day) for key in chance.sample(range(12), 8)]
        home.file(f"{day}.csv", "k,v,day\n" + "".join(f"{k},{v},{d}\n" for k, v, d in [*todays, ("bad", 0, day)]))
        rows += todays
    file = {"columns": {"k": "int", "v": "int", "day": "date"}, "pattern": "${business_date[0..9]}.csv"}
    home.ingestion(name="land", **file, target={"properties": {"table": "landed"}}, reject={})

    def processing(table, operation, sql, **target):
        home.processing(operation, name=table, sql=sql, properties={"table": table}, **target)

    dated = framework(start="w_eff_start_date_ts", end="w_eff_end_date_ts", version="w_version_key")
    keyed = {"primary_key_columns": ["k"]}
    processing("today", "overwrite", "SELECT * FROM landed WHERE day = '${business_date[0..9]}'")
    processing("journal", "append", "SELECT * FROM today")
    processing("stock", "merge", "SELECT * FROM today", incremental=True, **keyed)
    processing("history", "effective_date_merge", "SELECT k, v FROM today", additional_columns=dated, **keyed)
    processing("totals", "append", "SELECT '${business_date}' AS day, sum(v) AS v, count(*) AS n FROM stock")
    group(home, "stg", ["today", "land"], auto_dependency=True)
    group(home, "fnd", ["journal", "stock", "history"], parallel=2)
    group(home, "out", ["totals"])
    listed = [{"name": name.upper(), "job_groups": [name]} for name in ("stg", "fnd", "out")]
    contexts(home, {"context": {"system": "shop"}, "stages": listed, "stage_pairs": ["STG,FND,OUT"]})
    home.guzzle.init_batch(start_date=dates[0], end_date=dates[-1])
    return rows


def days_done(root):
    return len([batch for batch in Guzzle(root).command("batches").batches if batch.status.is_done])


def fork(work):
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def was_killed(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), f"An attempt failed by itself, with status {code}."
    return code != 0


def backfill(root, chance, listener=lambda event: None):
    Guzzle(root, listener=listener).run_stage(**{"guzzle.stage.resume": chance.choice("yn")})


def kill_at_commits(root, chance):
    marks = Path(root, "kills")
    marks.mkdir()
    # Otherwise a parallel job's kill could fall between this job's commit and its own kill.
    one_at_a_time = threading.Lock()

    def die_once(table, side):
        if not (mark := marks / f"{side} {Path(table).name} {days_done(root)}").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def around(commit, table_of):
        def deadly(table, *arguments, **options):
            with one_at_a_time:
                die_once(table_of(table), "before")
                commit(table, *arguments, **options)
                die_once(table_of(table), "after")

        return deadly

    from deltalake import DeltaTable

    file_writes.create_table_with_add_actions = around(file_writes.create_table_with_add_actions, str)
    DeltaTable.create_write_transaction = around(DeltaTable.create_write_transaction, lambda table: table.table_uri)
    while was_killed(fork(partial(backfill, root, random.Random(chance.random())))):
        pass
    return Counter(mark.name.split()[0] for mark in marks.iterdir())


def kill_at_random(root, chance, kills):
    """Each kill follows the start of a random job, or of the attempt itself, by a random part of a job's time."""
    days = len(list(Path(root, "data/inbox").iterdir()))
    tally, job_seconds = Counter(), 0.05
    for day in (number * (days - 1) // kills for number in range(kills)):
        reading, writing = os.pipe()
        pid = fork(partial(signalling_backfill, root, random.Random(chance.random()), day, writing))
        os.close(writing)
        with open(reading) as signals:
            job_seconds = float(signals.readline() or 0) or job_seconds
            time.sleep(chance.uniform(0, job_seconds))
            os.kill(pid, signal.SIGKILL)
        tally["kills" if was_killed(pid) else "too late"] += 1
    assert not was_killed(fork(partial(backfill, root, chance)))
    return tally


def signalling_backfill(root, chance, day, pipe):
    days_to_go = day - days_done(root)
    # A backfill that is ahead of its share of kills gets less far, so that it lasts for all of them.
    jobs_to_go = chance.randint(0, 1 if days_to_go < 0 else JOBS_A_DAY // 2)
    started, seconds = {}, 0

    def listen(event):
        nonlocal days_to_go, jobs_to_go, seconds
        is_job = event.job in ("land", *TABLES)
        if isinstance(event, JobFinished):
            days_to_go -= event.job.startswith("OUT ")
            seconds = time.monotonic() - started[event.run_id] if is_job else seconds
        elif isinstance(event, JobStarted):
            started[event.run_id] = time.monotonic()
            if days_to_go <= 0 and (is_job or not jobs_to_go) and (jobs_to_go := jobs_to_go - 1) <= 0:
                os.write(pipe, f"{seconds}\n".encode())

    backfill(root, chance, listen)


if __name__ == "__main__":
    root, seed, kills = sys.argv[1:]
    Guzzle(root).command("validate")  # Builds the models.
    chance = random.Random(seed)
    print(json.dumps(kill_at_commits(root, chance) if kills == "commits" else kill_at_random(root, chance, int(kills))))
