"""What knowing files by their content costs where little is new."""

import time

from benchmarks.measuring import Comparison
from benchmarks.orders import write_orders

FILES, LOG_ROWS, NEW_ROWS = 100_000, 12_000_000, 1000


def compare(work):
    guzzle, inbox = _home(work / "many", "*.csv")
    for number in range(FILES):
        (inbox / f"{number}.csv").write_text(f"id,name\n{number},a\n")
    first, loaded = _timed(guzzle)
    idle, run = _timed(guzzle)
    assert (loaded.inserted, run.inserted) == (FILES, 0)
    yield Comparison(f"An idle run over {FILES:,} loaded files", idle, "their load", first)
    yield Comparison("The same, files opened", _files_opened(guzzle), "files", FILES, at_most=1 / FILES, unit="")

    guzzle, inbox = _home(work / "log", "app.csv", on_changed_file="grow")
    log = write_orders(inbox / "app.csv", LOG_ROWS)
    whole, _ = _timed(guzzle)
    with log.open("a") as end:
        end.writelines(write_orders(work / "more.csv", NEW_ROWS, salt=1).read_text().splitlines(keepends=True)[1:])
    grown, run = _timed(guzzle)
    assert run.rows_read == NEW_ROWS
    yield Comparison(f"{NEW_ROWS:,} new lines of a {log.stat().st_size / 1e9:.1f} GB log", grown, "its load", whole)


def _home(root, pattern, **source):
    import yaml

    from guzzle_magic import Guzzle

    source |= {"endpoint": "inbox", "properties": {"source_file_pattern": pattern}}
    files = {
        "instance/physical-endpoints/inbox": {"technology": "file", "path": "inbox"},
        "instance/physical-endpoints/lake": {"technology": "delta", "path": "lake", "database": "shop"},
        "default/jobs/load": {
            "job": "ingestion",
            "source": source,
            "target": {"endpoint": "lake", "properties": {"table": "t"}},
        },
    }
    for name, content in files.items():
        (path := root / f"conf/{name}.yml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(content))
    (root / "inbox").mkdir()
    return Guzzle(root), root / "inbox"


def _timed(guzzle):
    start = time.perf_counter()
    run = guzzle.run_job("load")
    return time.perf_counter() - start, run


def _files_opened(guzzle):
    from unittest.mock import patch

    import pyarrow as pa

    with patch.object(pa, "input_stream", wraps=pa.input_stream) as opening:
        guzzle.run_job("load")
    return opening.call_count
