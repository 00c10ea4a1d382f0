"""Tab completion after `%guzzle`. It reads names from files, and opens no engine and no repository."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from IPython.core.completer import SimpleCompletion, context_matcher

from guzzle_magic.errors import GuzzleError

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
