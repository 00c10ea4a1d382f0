"""`%guzzle` and `%%guzzle`. Loading this imports nothing but IPython."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from IPython.core.magic import needs_local_scope, no_var_expand

from guzzle_magic.errors import CommandFailed, UsageError

_QUOTED = r""""([^"]*)"|'([^']*)'"""
_WORD = re.compile(rf"""#.*|(?:[^\s"']|{_QUOTED})+|(?P<unclosed>["'])""", re.DOTALL)
_VARIABLE = re.compile(r"((?:[\w.-]+=)?)\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def register(shell: Any) -> None:
    # IPython's own expansion would evaluate the braces in ${name} and \d{4} as Python.
    @no_var_expand
    @needs_local_scope
    def guzzle(line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """Run a guzzle command. `%guzzle help` lists them, and {{name}} passes a Python variable."""
        return _run(split_words(line, {**shell.user_ns, **(local_ns or {})}), cell)

    shell.register_magic_function(guzzle, "line_cell", "guzzle")


def split_words(line: str, variables: Mapping[str, Any]) -> list[str]:
    """Splits as a shell would, except that backslashes are kept, for Windows paths and regexes."""
    words = []
    for match in _WORD.finditer(line.strip().removesuffix(";")):
        if match["unclosed"]:
            raise UsageError(
                f"A {match['unclosed']} is never closed.", cure="Close it, or use the other kind around it."
            )
        if variable := _VARIABLE.fullmatch(match[0]):
            if variable[2] not in variables:
                raise UsageError(f"There is no Python variable '{variable[2]}'.", cure="Run the cell that sets it.")
            words.append(f"{variable[1]}{variables[variable[2]]}")
        elif not match[0].startswith("#"):
            words.append(re.sub(_QUOTED, lambda quoted: quoted[0][1:-1], match[0]))
    return words


def _run(words: list[str], cell: str | None) -> Any:
    from guzzle_magic.commands.calling import Line, as_json, call
    from guzzle_magic.frontends.progress import NotebookProgress
    from guzzle_magic.jobs.session import Session

    line = Line.of(words)
    try:
        with NotebookProgress() as progress:
            result = call(Session(listener=progress), line, cell)
    except CommandFailed as error:
        if line.wants_json:
            print(as_json(error.result.to_json()))
        raise
    return print(as_json(result.to_json())) if line.wants_json else result
