"""`%guzzle` and `%%guzzle`. Loading this imports nothing but IPython."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from IPython.core.magic import needs_local_scope, no_var_expand

from guzzle_magic.errors import CommandFailed, Interrupted
from guzzle_magic.frontends.command_line import split_words
from guzzle_magic.frontends.completion import register_completer
from guzzle_magic.plugins import registry


def register(shell: Any) -> None:
    # IPython's own expansion would evaluate the braces in ${name} and \d{4} as Python.
    @no_var_expand
    @needs_local_scope
    def guzzle(line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """Run a guzzle command. `%guzzle help` lists them, and {{name}} passes a Python variable."""
        return _run(split_words(line, {**shell.user_ns, **(local_ns or {})}), cell)

    registry.look_again()  # So that `%reload_ext` finds a plugin that `%pip` has just installed.
    shell.register_magic_function(guzzle, "line_cell", "guzzle")
    register_completer(shell)


def _run(words: list[str], cell: str | None) -> Any:
    from guzzle_magic.commands.dispatch import Line, as_json, call
    from guzzle_magic.frontends.progress import NotebookProgress
    from guzzle_magic.runtime.session import Session

    line = Line.of(words)
    try:
        with NotebookProgress() as progress:
            result = call(Session(listener=progress), line, cell)
    except CommandFailed as error:
        if line.wants_json:
            print(as_json(error.result.to_json()))
        raise
    except KeyboardInterrupt as interrupt:
        raise Interrupted(str(interrupt) or "Stopped.") from interrupt
    return print(as_json(result.to_json())) if line.wants_json else result
