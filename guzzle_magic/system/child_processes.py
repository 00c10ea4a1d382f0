"""Child processes that end with the block that started them, even if this process is killed."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

SECONDS_TO_WIND_DOWN = 5
# It reads a process group's id from a pipe, and ends that group when a second line comes or the pipe closes.
# The system closes the pipe however we die. Then the group gets only half a second, as a rerun may be starting.
_WATCHDOG = """
read group || exit
read tenths || tenths=5
kill -s TERM -- "-$group" || exit
while [ "$tenths" -gt 0 ]; do
    sleep 0.1
    kill -s 0 -- "-$group" || exit
    tenths=$((tenths - 1))
done
kill -s KILL -- "-$group"
"""


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Takes Popen's options. On leaving, the process and all that it started have ended.

    On Windows only the process itself is ended, and only if this process leaves the block normally.
    """
    if sys.platform == "win32":
        with subprocess.Popen(command, **options) as process:
            try:
                yield process
            finally:
                process.kill()
        return
    # Sessions of their own keep both out of reach of the signals that Jupyter sends to the kernel's group.
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **quiet
        ) as watchdog,
        subprocess.Popen(command, start_new_session=True, **options) as process,
    ):
        assert watchdog.stdin
        try:
            watchdog.stdin.write(b"%d\n" % process.pid)
            yield process
        finally:
            try:
                watchdog.stdin.write(b"%d\n" % (10 * SECONDS_TO_WIND_DOWN))
            except BrokenPipeError:  # Someone has killed the watchdog.
                process.kill()
