"""Times work in a process of its own, so that no contender inherits another's caches or memory."""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
_ANSWER = "measured: "
ENVIRONMENT = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR", "TZ": "UTC"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float = 0


@dataclass(frozen=True)
class Comparison:
    work: str
    ours: float
    against: str
    theirs: float
    faster_by: float | None = None
    """The target, as a least speed-up..."""
    at_most: float | None = None
    """...or as a greatest multiple. With neither, the row only informs."""
    unit: str = "s"

    def __str__(self):
        if self.faster_by:
            ratio = self.theirs / self.ours
            verdict = f"{ratio:.2f}x faster | {self.faster_by:g}x faster | {'yes' if ratio >= self.faster_by else 'NO'}"
        elif self.at_most:
            ratio = self.ours / self.theirs
            verdict = f"{ratio:.2f}x | at most {self.at_most:g}x | {'yes' if ratio <= self.at_most else 'NO'}"
        else:
            verdict = f"{self.ours / self.theirs:.2f}x | |"
        ours, theirs = (f"{figure:.3g} {self.unit}" for figure in (self.ours, self.theirs))
        return f"| {self.work} | {ours} | {self.against} | {theirs} | {verdict} |"


def measure(contender, *arguments, repeats=3):
    """The median time of a contender's steps.

    A contender is a generator function of text arguments. It prepares, yields a function to be
    timed, and may then check the outcome and prepare the next.
    """
    return measure_in_turns((contender, *arguments), repeats=repeats)[0]


def measure_in_turns(*entries, repeats=3):
    """For contenders that are close, each given with its arguments. A slow spell of the machine then hits them all."""
    with ExitStack() as running:
        processes = [running.enter_context(_started(*entry)) for entry in entries]
        rounds = [[_step(process) for process in processes] for _ in range(repeats)]
    return [Timing(statistics.median(s for s, _ in steps), steps[-1][1]) for steps in zip(*rounds, strict=True)]


@contextmanager
def _started(contender, *arguments):
    code = f"import {__name__} as m, {contender.__module__} as c; m.serve(c.{contender.__name__})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, env=ENVIRONMENT, cwd=ROOT, text=True, bufsize=1, **pipes) as process:
        _answer(process)
        yield process
        process.communicate()


def _step(process):
    process.stdin.write("\n")
    return _answer(process)


def _answer(process):
    output = ""
    for line in process.stdout:
        if line.startswith(_ANSWER):
            return json.loads(line.removeprefix(_ANSWER))
        output += line
    raise RuntimeError(f"{process.args} failed:\n{output}")


def serve(contender):
    """Takes a step for each line of input, and answers only once the next is prepared."""
    seconds, steps = None, contender(*sys.argv[1:])
    while True:
        step = next(steps, None)
        print(f"\n{_ANSWER}{json.dumps([seconds, _peak_kilobytes() / 2**20])}", flush=True)
        if not sys.stdin.readline():
            return steps.close()
        start = time.perf_counter()
        step()
        seconds = time.perf_counter() - start


def _peak_kilobytes():
    # On Linux, ru_maxrss starts from the parent's peak.
    if (status := Path("/proc/self/status")).exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def whole_process(*arguments):
    """Seconds that `python ARGUMENTS` takes from start to exit."""
    start = time.perf_counter()
    _python(*arguments)
    return time.perf_counter() - start


def _python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
