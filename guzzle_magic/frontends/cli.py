"""The `guzzle` program."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from guzzle_magic.errors import CommandFailed, GuzzleError, UsageError


def main(words: Sequence[str] | None = None) -> int:
    if words is None:
        return as_whole_process(lambda: main(sys.argv[1:]))
    try:
        return _run(words)
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Stopped.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # As after `| head`.
        return 1


def _run(words: Sequence[str]) -> int:
    from guzzle_magic.commands.dispatch import Line, as_json, call, confirming
    from guzzle_magic.display.blocks import Paragraph
    from guzzle_magic.display.consent import ConsentNeeded
    from guzzle_magic.display.rendering import as_text
    from guzzle_magic.frontends.progress import TerminalProgress
    from guzzle_magic.runtime.session import Session

    wants_json = "--json" in words
    try:
        with TerminalProgress() as progress:
            result = call(Session(listener=progress), Line.of(words), read_input=sys.stdin.read)
    except ConsentNeeded as refusal:
        result = refusal.result
    except GuzzleError as error:
        failure = error.result if isinstance(error, CommandFailed) else error
        if wants_json:
            print(as_json(failure.to_json()))
        print(error if wants_json else failure, file=sys.stderr)
        return error.exit_status
    proposal = result.proposal
    if proposal and not wants_json and sys.stdin.isatty():
        print(as_text(result.blocks()), flush=True)
        print(as_text([Paragraph(proposal.asks)]), "[y/N] ", end="", file=sys.stderr, flush=True)
        return _run(confirming(words, proposal)) if sys.stdin.readline().strip().lower() in ("y", "yes") else 1
    print(as_json(result.to_json()) if wants_json else result)
    return UsageError.exit_status if proposal else 0  # A script that forgot --yes must not pass for having done it.


def as_whole_process(program: Callable[[], int]) -> int:
    """Runs the program with settings for a short process that spends most of its time on imports."""
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # Before any library's, so that it runs after them all.
    # Imports make a million objects that all stay in use. Searching them for garbage is wasted time.
    gc.set_threshold(200_000)
    # Or NumPy's idle threads spin on every other core for as long as a small job lasts.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop is a clean one too.
    statuses.append(status := program())
    return status


def _leave(statuses: list[int]) -> None:
    """All threads and exit handlers are done. Taking the modules apart would last as long as a small job."""
    for status in statuses:
        with suppress(OSError):  # Python's own exit then reports it.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
