"""How long each tab of `%guzzle ui` takes to open in a large home, and how much it sends, through a real kernel.

The first screen is also timed in Chromium.
"""

import json
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from benchmarks.measuring import Comparison
from guzzle_magic import Guzzle
from guzzle_magic.commands.demo import TEMPLATE
from guzzle_magic.plugins.registry import FORMS

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For its JupyterLab.

JOBS, RUNS, COLUMNS = 1000, 100_000, 60


def compare(work):
    home = write_large_home(work / "home")
    for form in FORMS.entry_points():
        with kernel_in(home) as run:
            (first, size), (again, _) = run(f"%guzzle ui {form}"), run(f"%guzzle ui {form}")
        yield Comparison(f"The {form} tab, first command in a kernel", first, "the budget", 1, at_most=1)
        yield Comparison(f"The {form} tab, later", again, "the budget", 1, at_most=1)
        yield Comparison(f"The {form} tab, sent", size / 1e6, "the budget", 1, at_most=1, unit="MB")
    yield from first_screen(write_layers(home))


def first_screen(home):
    """From the key that runs the cell to the frame after the first box, in a kernel that has run nothing else."""
    from support.lab import notebook

    for case in ("a home never drawn before", "first command in a kernel"):
        with notebook(home, "%load_ext guzzle_magic") as (page, _):
            page.locator(".jp-InputPrompt", has_text="[1]").wait_for()
            yield Comparison(f"The first screen in a browser, {case}", _drawing(page), "the budget", 1, at_most=1)
            page.locator('.gz-legend [data-state="out of date"]').wait_for()
            again = _drawing(page)
    yield Comparison("The first screen in a browser, later", again, "the budget", 1, at_most=1)


_STOPWATCH = """() => {
  const old = document.querySelector(".gz-box");
  window.drawn = new Promise((resolve) => window.addEventListener("keydown", (event) => {
    const isDrawn = () => ![null, old].includes(document.querySelector(".gz-box"));
    const stop = () => resolve((performance.now() - event.timeStamp) / 1000);
    const look = () => requestAnimationFrame(isDrawn() ? stop : look);
    look();
  }, { once: true, capture: true }));
}"""


def _drawing(page):
    page.locator(".jp-Cell .cm-content").first.fill("%guzzle ui")
    page.evaluate(_STOPWATCH)
    page.keyboard.press("Control+Enter")
    return page.evaluate("window.drawn")


def write_layers(home):
    """Turns the later four fifths of the jobs into four layers of joins, so that there is a graph to lay out."""
    folder, layer = home / "conf/default/jobs", JOBS // 5
    for n, path in enumerate(sorted(folder.glob("*.yml"))):
        if n < layer:
            path.write_text(path.read_text().replace('"t"', f'"{path.stem}"').replace("${region}", path.stem))
        else:
            first = n // layer * layer - layer
            left, right = (f"load_source_table_{first + pick % layer:04}" for pick in (n, n * 7 + 1))
            path.with_suffix(".sql").write_text(f"SELECT a.c0 FROM {left} a JOIN {right} b ON a.c0 = b.c0")
            path.unlink()
    return home


def write_large_home(home, runs=RUNS):
    """Wide jobs, all in one group and one stage, with years of batches. The runs are copies of a real one."""
    Guzzle(TEMPLATE).command("init", "home", str(home))
    job = {
        "job": "ingestion",
        "source": {"endpoint": "inbox", "properties": {"source_file_pattern": "${region}.csv"}},
        "schema": {"columns": [{"name": f"c{n}", "data_type": "int", "optional": True} for n in range(COLUMNS)]},
        "target": {"endpoint": "lake", "properties": {"table": "t"}},
    }
    names = [f"load_source_table_{n:04}" for n in range(JOBS)]
    context = {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": ["all"]}, {"name": "FND"}]}
    files = {f"jobs/{name}": job for name in names}
    files |= {
        "batch-config/job-groups/all": {"jobs": names},
        "batch-config/common": {"context_stage_mappings": [context]},
    }
    for name, values in files.items():
        (path := home / f"conf/default/{name}.yml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (home / "data/inbox/north.csv").write_text("c0\n1\n")
    Guzzle(home).run_job(names[0], region="north")
    Guzzle(home).command("init", "batch", "start_date=2020-01-01", "increments=2000")
    with closing(sqlite3.connect(home / ".guzzle/repository.db")) as database, database:
        changed = {"job_instance_id": "n", "name": f"printf('load_source_table_%04d', n % {JOBS})"}
        changed["start_time"] = "strftime('%Y-%m-%d %H:%M:%f000', start_time, -n || ' minutes')"
        columns = (changed.get(name, name) for _, name, *_ in database.execute("PRAGMA table_info(job_info)"))
        database.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs})"
            f" INSERT INTO job_info SELECT {', '.join(columns)} FROM job_info, numbers"
        )
    return home


@contextmanager
def kernel_in(home):
    """Yields a function that runs a cell, and gives its seconds and the bytes that it sent."""
    manager, client = start_new_kernel(startup_timeout=180, cwd=home)

    def run(code):
        messages, start = [], time.perf_counter()
        reply = client.execute_interactive(code, output_hook=messages.append, store_history=False)
        seconds, sent = time.perf_counter() - start, json.dumps(messages, default=str)
        assert reply["content"]["status"] == "ok", reply["content"]
        assert 'role=\\"alert' not in sent
        return seconds, len(sent)

    try:
        run("%load_ext guzzle_magic")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
