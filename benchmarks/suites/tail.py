"""`guzzle tail` into Delta: many small files against dlt, an idle rescan against a walk, and memory over windows."""

import json
import os
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.contenders import expect_rows, scratch
from benchmarks.measuring import Comparison, measure, whole_process

SCALE = float(os.environ.get("SCALE", 1))
SMALL_FILES, LOADED_FILES, WINDOWS = (int(number * SCALE) for number in (10_000, 100_000, 1000))
ROWS_PER_FILE = 10
BARE_WALK = "[os.stat(f'{folder}/{name}') for folder, _, names in os.walk(root) for name in names]"


def compare(work):
    for ending in ("csv", "jsonl"):
        files = write_files(work / ending / "in", SMALL_FILES, ending, ROWS_PER_FILE)
        ours, theirs = measure(guzzle_load, files), measure(dlt_load, files, ending, repeats=1)
        yield Comparison(f"{SMALL_FILES:,} small {ending} files to Delta", ours.seconds, "dlt", theirs.seconds, 5)

    files = write_files(work / "loaded/in", LOADED_FILES, "csv", 1)
    home = write_home(work / "loaded/home")
    command = ["-m", "guzzle_magic", *words(files), "--home", home]
    whole_process(*command)
    what, walk = f"Idle rescan of {LOADED_FILES:,} files", measure(bare_walk, files, repeats=5).seconds
    names_only = measure(walk_without_stat, files, repeats=5).seconds
    usual, full = (measure(rescan, files, home, kind, repeats=5).seconds for kind in ("usual", "full"))
    yield Comparison(f"{what}, each second", usual, "`os.walk`", names_only, at_most=2)
    yield Comparison(f"{what}, the full one", full, "`os.walk` and `stat`", walk, at_most=2)
    walking = ["-c", f"import os; root = {str(files)!r}; {BARE_WALK}"]
    ours, theirs = (median(whole_process(*arguments) for _ in range(3)) for arguments in (command, walking))
    yield Comparison(f"{what}, new process", ours, "`os.walk` and `stat`", theirs, at_most=2)

    early, late = memory_over_windows(work / "windows")
    yield Comparison(
        f"Memory after {WINDOWS:,} windows", late, f"after {WINDOWS // 5:,}", early, at_most=1.1, unit="MB"
    )


def write_files(folder, count, ending, rows):
    """A hundred to a folder, and each a minute older than the next."""
    start = time.time() - 60 * (count + 10)
    for number in range(count):
        records = [
            {"id": number * rows + n, "sku": f"A-{n * number % 977}", "amount": n + 0.25, "day": "2024-03-01"}
            for n in range(rows)
        ]
        lines = [",".join(records[0]), *(",".join(map(str, record.values())) for record in records)]
        path = folder / str(number // 100) / f"{number}.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines if ending == "csv" else map(json.dumps, records)) + "\n")
        os.utime(path, (start + 60 * number,) * 2)
    return folder


def write_home(root):
    (endpoints := Path(root, "conf/instance/physical-endpoints")).mkdir(parents=True)
    (endpoints / "lake.yml").write_text("{technology: delta, path: lake, database: shop}")
    return root


def words(files):
    return ["tail", "-s", str(files), "-d", "orders", "-a", "--endpoint", "lake", "-l", "off"]


def guzzle_load(files):
    from guzzle_magic import Guzzle

    while True:
        with scratch(files) as folder:
            guzzle = Guzzle(write_home(folder))
            yield lambda guzzle=guzzle: guzzle.command(*words(files))
            expect_rows(folder / "lake/shop/orders", SMALL_FILES * ROWS_PER_FILE)


def dlt_load(files, ending):
    """With the cursor by which dlt, too, skips the files that it has loaded."""
    import dlt
    from dlt.sources.filesystem import filesystem, read_csv, read_jsonl

    def run(folder):
        found = filesystem(files, file_glob=f"**/*.{ending}", incremental=dlt.sources.incremental("modification_date"))
        rows = (found | (read_csv() if ending == "csv" else read_jsonl())).with_name("orders")
        destination = dlt.destinations.filesystem(f"{folder}/lake")
        pipeline = dlt.pipeline("bench", f"{folder}/pipelines", destination=destination, dataset_name="shop")
        pipeline.run(rows, table_format="delta")

    while True:
        with scratch(files) as folder:
            yield lambda folder=folder: run(folder)
            expect_rows(folder / "lake/shop/orders", SMALL_FILES * ROWS_PER_FILE)


def bare_walk(root):
    while True:
        yield lambda: eval(BARE_WALK, {"os": os, "root": root})


def walk_without_stat(root):
    while True:
        yield lambda: list(os.walk(root))


def rescan(files, home, kind):
    """One round of a stream. A stream lists every file only twice a minute, and otherwise looks at the folders."""
    from guzzle_magic.tail import disk

    if kind == "full":
        disk.FULL_WALK_SECONDS = 0
    with stepped_stream(files, home) as step:
        step()
        while True:
            yield step


@contextmanager
def stepped_stream(files, home):
    """Runs the real stream, and lets it go round once for each step."""
    from queue import SimpleQueue

    from guzzle_magic import Guzzle
    from guzzle_magic.tail.loader import Loader

    go, done = SimpleQueue(), SimpleQueue()

    def rounds(loader):
        while go.get():
            done.put(loader.load_closed_windows())

    def step():
        go.put(True)
        done.get(timeout=600)
        assert not stream.report.published

    Loader.stream = rounds
    stream = Guzzle(home).command(*words(files), "-X", "--background")
    yield step


def memory_over_windows(folder):
    files, home = write_files(folder / "in", WINDOWS, "csv", ROWS_PER_FILE), write_home(folder / "home")
    whole_process("-c", f"import {__name__} as suite; suite.watch_memory({str(files)!r}, {str(home)!r})")
    return json.loads((home / "memory.json").read_text())


def watch_memory(files, home):
    """Deduplication keeps each window a load of its own."""
    import resource

    from guzzle_magic import Guzzle

    stream, peaks = Guzzle(home).command(*words(files), "-w", "60", "-D", "id", "-X", "--background"), []
    for loads in (WINDOWS // 5, WINDOWS):
        while stream.wait(0.05).loads < loads:
            pass
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    stream.stop()
    expect_rows(Path(home, "lake/shop/orders"), WINDOWS * ROWS_PER_FILE)
    Path(home, "memory.json").write_text(json.dumps(peaks))
