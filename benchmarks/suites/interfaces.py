"""Each way of calling: a small and a large load against the bare libraries, and then every command."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import chdir
from itertools import count
from statistics import median

from benchmarks.contenders import bare_load, expect_rows
from benchmarks.measuring import Comparison, measure, whole_process
from benchmarks.orders import write_home, write_orders
from benchmarks.suites.forms import kernel_in
from benchmarks.suites.server import Client, serving
from benchmarks.working_day import NOT_LOCAL, Shop
from guzzle_magic.commands.parser import parse_arguments
from guzzle_magic.frontends.command_line import join_words
from guzzle_magic.plugins.registry import COMMANDS

REPEATS = {1000: 11, 3_000_000: 3}
AGAIN = "guzzle.ingestion.load_type=F"
CLICK = """
import sys; sys.path.append({tests!r})
from support.forms import View
from guzzle_magic import Guzzle
form = View(Guzzle(".").command("ui", "run").app.widget).set("Name", "append").set("file", {file!r})
next(box for box in form.controls() if "again" in box.description).value = True
"""
# Every form's button hands its words to a console.
CONSOLE = """
import sys; sys.path.append({tests!r})
from support.forms import wait
from guzzle_magic import Guzzle
from guzzle_widgets.console import Console
def press(words, cell):
    results = []
    console.start(words, cell, results.append)
    wait()
    assert results[0] is not None and not results[0].failure
console = Console(Guzzle(".").command("ui").desk)
"""
TESTS = __file__.rpartition("benchmarks")[0] + "tests"
# Days of work in each interface. The first in the kernel and in the server pays for the imports.
DAYS = {"Python": 3, "`%guzzle`": 2, "Form": 2, "REST": 2, "New process": 1}


def compare(work):
    yield from compare_loads(work)
    yield command_table(time_commands(Shop(work / "shop")))


def compare_loads(work):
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
    cell = f"Guzzle('.').command('run', 'job', 'append', 'file={file}', '{AGAIN}', '--yes');"
    return in_kernel(home, cell, "from guzzle_magic import Guzzle")


def by_magic(home, file):
    return in_kernel(home, f"%guzzle run job append file={file} {AGAIN} --yes")


def by_form(home, file):
    """Every load but the first is asked about, so the time includes the plan."""
    cell = "form.click('Run').buttons('Carry this out') and form.click('Carry this out');"
    return in_kernel(home, cell, CLICK.format(tests=TESTS, file=file))


def by_shell(home, file):
    while True:
        words = ["run", "job", "append", f"file={file}", AGAIN, "--yes", "--home", home]
        yield whole_process("-m", "guzzle_magic", *words)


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


class AnyCommandClient(Client):
    def call(self, name, body):
        """Returns when the work is done, even if it was queued."""
        reply = self._send("POST", f"/api/commands/{name.replace(' ', '/')}", body.encode())
        if isinstance(reply, dict) and (run_id := reply.get("jobInstanceId")):
            while (reply := self._send("GET", f"/api/job/{run_id}/status"))["status"] in ("NOT_STARTED", "RUNNING"):
                time.sleep(0.005)
        assert isinstance(reply, list) or reply.get("status") != "FAILED", reply


def time_commands(shop):
    """The least seconds of each command in each interface. The interfaces take turns at a whole day's work."""
    seconds = defaultdict(lambda: defaultdict(list))
    with chdir(shop.home), kernel_in(shop.home) as run, serving(shop.home) as new_client:
        run(CONSOLE.format(tests=TESTS))
        port, token = new_client()._connection.port, shop.guzzle.command("token", "create", "it", "role=admin").token

        def in_python(name, words, cell):
            run(f"Guzzle('.').command(*{words}, cell={cell!r});")

        def in_magic(name, words, cell):
            run(f"%%guzzle {join_words(words)}\n{cell}" if cell else f"%guzzle {join_words(words)}")

        def in_form(name, words, cell):
            run(f"press({words}, {cell!r})")

        def over_rest(name, words, cell):
            arguments = parse_arguments(name, COMMANDS.load(name), words[len(name.split()) :], cell)
            AnyCommandClient(port, token).call(name, arguments.model_dump_json(exclude_unset=True))

        def in_process(name, words, cell):
            command = [sys.executable, "-m", "guzzle_magic", *words]
            subprocess.run(command, input=cell or "", stdout=subprocess.DEVNULL, text=True, check=True)

        calls = dict(zip(DAYS, (in_python, in_magic, in_form, over_rest, in_process), strict=True))
        for title in (title for day in range(max(DAYS.values())) for title in DAYS if day < DAYS[title]):
            for name, words, cell in shop.days_work():
                if title == "REST" and not COMMANDS.load(name).role:
                    in_python(name, words, cell)  # Later commands build on it.
                    continue
                start = time.perf_counter()
                calls[title](name, words, cell)
                seconds[name][title].append(time.perf_counter() - start)
    return {name: {title: min(times) for title, times in row.items()} for name, row in seconds.items()}


def command_table(seconds):
    forgotten = set(COMMANDS.entry_points()) - set(seconds) - NOT_LOCAL
    assert not forgotten, f"The day's work lacks {forgotten}."
    rows = [["Command, in ms", *DAYS], ["---"] * (1 + len(DAYS))]
    for name, row in sorted(seconds.items()):
        rows.append([f"`{name}`", *(f"{row[title] * 1000:.0f}" if title in row else "" for title in DAYS)])
    left_out = ", ".join(f"`{name}`" for name in sorted(NOT_LOCAL))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"\n{table}\n\nLeft out, since they need a server or a DataFrame, or never end: {left_out}."
