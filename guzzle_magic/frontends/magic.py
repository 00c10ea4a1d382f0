"""`%guzzle`, `%%guzzle` and their tab completion. The rest of the product is imported only on first use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from IPython.core.completer import SimpleCompletion, context_matcher
from IPython.core.magic import needs_local_scope, no_var_expand

from guzzle_magic.errors import CommandFailed, GuzzleError, Interrupted
from guzzle_magic.frontends.command_line import split_words
from guzzle_magic.plugins import registry


def register(shell: Any) -> None:
    # IPython's own expansion would evaluate the braces in ${name} and \d{4} as Python.
    @no_var_expand
    @needs_local_scope
    def guzzle(line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """Run a guzzle command. `%guzzle help` lists them, and {{name}} passes a Python variable."""
        return _run(line, cell, {**shell.user_ns, **(local_ns or {})})

    registry.look_again()  # So that `%reload_ext` finds a plugin that `%pip` has just installed.
    shell.register_magic_function(guzzle, "line_cell", "guzzle")
    register_completer(shell)


def _run(text: str, cell: str | None, variables: Mapping[str, Any]) -> Any:
    from guzzle_magic.commands.dispatch import Line, as_json, call
    from guzzle_magic.frontends.progress import NotebookProgress
    from guzzle_magic.runtime.session import Session

    line = Line.of(split_words(text, variables))
    try:
        with NotebookProgress() as progress:
            result = call(Session(listener=progress, variables=variables), line, cell)
    except CommandFailed as error:
        if line.wants_json:
            print(as_json(error.result.to_json()))
        raise
    except KeyboardInterrupt as interrupt:
        raise Interrupted(str(interrupt) or "Stopped.") from interrupt
    return print(as_json(result.to_json())) if line.wants_json else result


_MAGIC = re.compile(r"\s*(?:[\w.,\s]+=\s*)?%%?guzzle\s(?P<line>.*)")
_IDENTIFIER = "guzzle"


def register_completer(shell: Any) -> None:
    matchers = shell.Completer.custom_matchers
    matchers[:] = [m for m in matchers if getattr(m, "matcher_identifier", None) != _IDENTIFIER]
    matchers.append(context_matcher(identifier=_IDENTIFIER)(_match))


def _match(context: Any) -> Any:
    if not (magic := _MAGIC.fullmatch(context.text_until_cursor)):
        return {"completions": []}
    from guzzle_magic.frontends.command_line import split_words
    from guzzle_magic.frontends.suggestions import suggest

    typed = re.split(r"\s", magic["line"])[-1]
    suggestions: list[str] = []
    with suppress(GuzzleError):  # An open quote, a missing home or a broken file: there is nothing to offer.
        before, after = magic["line"].removesuffix(typed), context.line_with_cursor[context.cursor_position :]
        words, later = (split_words(part.replace("{{", "{"), {}) for part in (before, after))
        suggestions = suggest(words, typed, later)
    # IPython replaces only its own token, which starts after the last `=`.
    kept = len(typed) - len(context.token)
    completions = [SimpleCompletion(word[kept:], type="keyword") for word in suggestions]
    # With nothing of ours to offer, IPython's paths are still of use.
    return {"completions": completions, "suppress": bool(completions), "matched_fragment": context.token}
