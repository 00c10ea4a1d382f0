"""Finds the passwords and keys that are written out in a file, before it is shown, committed or uploaded."""

from __future__ import annotations

import re
from contextlib import suppress

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.home import SUFFIXES
from guzzle_magic.config.secrets import secrets_in
from guzzle_magic.errors import GuzzleError

SEARCHED_SUFFIXES = (*SUFFIXES, ".json")
_KEY_AND_VALUE = re.compile(r"""([\w.-]+)["']?:[ \t]+((?:\$\{[^}]*\}|[^\s{[])(?:\$\{[^}]*\}|[^,}\n])*)""")


def secret_lines(text: str) -> set[str]:
    """Looks line by line as well, which finds those in comments and in a file that is not valid YAML."""
    found = secrets_in([{key: value.strip().strip("\"'")} for key, value in _KEY_AND_VALUE.findall(text)])
    with suppress(GuzzleError):
        found += secrets_in(parse_document(text, ""))
    return {line.strip() for secret in found for line in secret.splitlines() if line.strip().strip("|>-")}
