"""One small and one large load through each way of calling it, against the bare libraries."""

import time
from itertools import count
from statistics import median

from benchmarks.contenders import bare_load, expect_rows
from benchmarks.measuring import Comparison, measure, whole_process
from benchmarks.orders import write_home, write_orders
from benchmarks.suites.forms import kernel_in
from benchmarks.suites.server import serving

REPEATS = {1000: 11, 3_000_000: 3}
AGAIN = "guzzle.ingestion.load_type=F"
CLICK = """
import sys; sys.path.append({tests!r})
from support.forms import View
from guzzle_magic import Guzzle
form = View(Guzzle(".").command("ui", "run").app.widget).set("Name", "append").set("file", {file!r})
next(box for box in form.controls() if "again" in box.description).value = True
"""


def compare(work):
    numbers = count()
    for rows, repeats in REPEATS.items():
        file = write_orders(work / f"{rows}.csv", rows)
        bare = measure(bare_load, file, rows, repeats=repeats).seconds
        for title, interface in INTERFACES.items():
            home = write_home(work / str(next(numbers)), work)
            seconds = [seconds for _, seconds in zip(range(1 + repeats), interface(home, file.name), strict=False)]
            expect_rows(home / "lake/shop/orders", rows * len(seconds))
            yield Comparison(f"{rows:,} rows, {title}", median(seconds[1:]), "bare script, warm", bare)


def in_kernel(home, cell, first="pass"):
    with kernel_in(home) as run:
        run(first)
        while True:
            yield run(cell)[0]


def by_python(home, file):
    cell = f"Guzzle('.').command('run', 'job', 'append', 'file={file}', '{AGAIN}');"
    return in_kernel(home, cell, "from guzzle_magic import Guzzle")


def by_magic(home, file):
    return in_kernel(home, f"%guzzle run job append file={file} {AGAIN}")


def by_form(home, file):
    tests = __file__.rpartition("benchmarks")[0] + "tests"
    return in_kernel(home, "form.click('Run');", CLICK.format(tests=tests, file=file))


def by_shell(home, file):
    while True:
        yield whole_process("-m", "guzzle_magic", "run", "job", "append", f"file={file}", AGAIN, "--home", home)


def by_rest(home, file):
    with serving(home) as new_client:
        client = new_client()
        while True:
            start = time.perf_counter()
            client.wait_for(client.submit("append", file), pause=0.01)
            yield time.perf_counter() - start


INTERFACES = {
    "Python in a kernel": by_python,
    "`%guzzle`": by_magic,
    "the Run form": by_form,
    "REST, to SUCCESS": by_rest,
    "a new `guzzle` process": by_shell,
}
