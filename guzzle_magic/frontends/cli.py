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
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Stopped.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # As after `| head`.
        return 1


def _run(words: Sequence[str]) -> int:
    from guzzle_magic.commands.dispatch import Line, as_json, call, confirming
    from guzzle_magic.display.consent import ConsentNeeded
    from guzzle_magic.display.rendering import as_text
    from guzzle_magic.display.results import Paragraph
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
