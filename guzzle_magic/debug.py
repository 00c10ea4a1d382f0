"""The debug log (`--debug`, `GUZZLE_DEBUG=1`), and tracebacks that show no secret."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from guzzle_magic.errors import CommandFailed, GuzzleError
from guzzle_magic.secret_masking import redact_any_spelling

_log = logging.getLogger(__name__)
_NOTHING = nullcontext()


def is_tracing() -> bool:
    return _log.isEnabledFor(logging.DEBUG)


def trace(message: str, *values: object) -> None:
    """Logs a step. It is masked here, so that no handler ever sees a secret."""
    if is_tracing():
        _log.debug("%s", redact_any_spelling(message % values))


def timed(system: str, step: str) -> AbstractContextManager[None]:
    """Logs a step, such as a SQL statement, and then how long the block took."""
    return _timed(system, step) if is_tracing() else _NOTHING


@contextmanager
def _timed(system: str, step: str) -> Iterator[None]:
    trace("%s: %s", system, step)
    start = time.perf_counter()
    try:
        yield
    finally:
        trace("%s took %.1f ms", system, 1000 * (time.perf_counter() - start))


def trace_error(error: BaseException) -> None:
    """Logs an error's traceback and those of its causes."""
    if is_tracing():
        from traceback import format_exception

        trace("%s", "".join(format_exception(_printable(error))).rstrip())


@contextmanager
def entry_point(debug: bool = False) -> Iterator[None]:
    """Wraps every call from outside. It writes the debug log if asked to, and makes errors safe to print.

    Python prints the causes of an uncaught error. So an error leaves with printable copies as its `__cause__`,
    and with the original cause as its `__context__`, which is then not printed.
    """
    is_wanted = debug or os.environ.get("GUZZLE_DEBUG", "").lower() in ("1", "true")
    with _logging_to_stderr() if is_wanted and not _log.handlers else _NOTHING:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, CommandFailed):  # A failed run has logged the error that ended it.
                trace_error(error)
            if (cause := _cause_of(error)) and not isinstance(cause, Cause):
                error.__context__, error.__cause__ = cause, _printable(cause)
            raise


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler, level = logging.StreamHandler(), _log.level
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(threadName)s %(message)s", "%H:%M:%S"))
    _log.addHandler(handler)
    _log.setLevel(logging.DEBUG)
    _log.propagate = False
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        _log.propagate = True


class Cause(Exception):
    """Stands for another exception in a traceback."""


def _printable(error: BaseException, later: tuple[BaseException, ...] = ()) -> Cause:
    """A copy of the chain with its types and frames, but only with our own messages.

    A library's message may quote a secret that masking cannot know, such as a line of a file that did not parse.
    """
    if isinstance(error, Cause):
        return error
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    copy = Cause(f"{name}: {redact_any_spelling(str(error))}" if isinstance(error, GuzzleError) else name)
    later = (*later, error)
    if (cause := _cause_of(error)) and cause not in later:
        copy.__cause__ = _printable(cause, later)
    return copy.with_traceback(error.__traceback__)


def _cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__
