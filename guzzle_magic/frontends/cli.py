"""The `guzzle` program."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from guzzle_magic.errors import CommandFailed, GuzzleError, UsageError
from guzzle_magic.frontends.process import as_whole_process


def main(words: Sequence[str] | None = None) -> int:
    if words is None:
        return as_whole_process(lambda: main(sys.argv[1:]))
    try:
        return _run(words)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # As after `| head`.
        return 1


def _run(words: Sequence[str]) -> int:
    from guzzle_magic.commands.calling import Line, as_json, call
    from guzzle_magic.frontends.progress import TerminalProgress
    from guzzle_magic.jobs.session import Session

    wants_json = "--json" in words
    try:
        with TerminalProgress() as progress:
            result = call(Session(listener=progress), Line.of(words), read_input=sys.stdin.read)
    except GuzzleError as error:
        failure = error.result if isinstance(error, CommandFailed) else error
        if wants_json:
            print(as_json(failure.to_json()))
        print(error if wants_json else failure, file=sys.stderr)
        return error.exit_status
    print(as_json(result.to_json()) if wants_json else result)
    if result.question is None:
        return 0
    if wants_json or not sys.stdin.isatty():
        return UsageError.exit_status  # A script that forgot --yes must not pass for having done the work.
    print(f"{result.question} [y/N] ", end="", file=sys.stderr, flush=True)
    return _run([*words, "--yes"]) if sys.stdin.readline().strip().lower() in ("y", "yes") else 1
