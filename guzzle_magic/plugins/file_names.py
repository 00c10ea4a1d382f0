"""What a name tells of a file that is not data, or not yet."""

from __future__ import annotations

import re

_MARKS = re.compile(
    r"/(?:\.|~\$|_temporary/|_SUCCESS$)|(?i:\.(?:tmp|temp|part|partial|filepart|crdownload|_copying_)|~)$"
)


def marks_of_temporary(path: str) -> list[str]:
    """Of hidden files, locks, backups and unfinished writes. The path starts with a slash."""
    return _MARKS.findall(path)
