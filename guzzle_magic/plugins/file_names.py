"""The names of files that are not to be loaded, or cannot be."""

from __future__ import annotations

import re

_MARKS = re.compile(
    r"/(?:\.|~\$|_temporary/|_SUCCESS$)|(?i:\.(?:tmp|temp|part|partial|filepart|crdownload|_copying_)|~)$"
)


def marks_of_temporary(path: str) -> list[str]:
    """Of hidden files, locks, backups and unfinished writes. The path starts with a slash."""
    return _MARKS.findall(path)


def is_utf_8(name: str) -> bool:
    """Python hands on a name or argument in another charset with surrogates, which nothing can store."""
    return name.isascii() or name.encode(errors="replace").decode() == name
