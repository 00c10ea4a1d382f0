"""What a file's name tells: its compression, whether it is temporary, and whether it can be stored."""

from __future__ import annotations

import re

PACKINGS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
"""Arrow's codecs, by ending."""
_MARKS = re.compile(
    r"/(?:\.|~\$|_temporary/|_SUCCESS$)|(?i:\.(?:tmp|temp|part|partial|filepart|crdownload|_copying_)|~)$"
)


def without_packing(name: str) -> str:
    stem, _, ending = name.rpartition(".")
    return stem if stem and ending.lower() in PACKINGS else name


def compression_of(name: str) -> str | None:
    return PACKINGS.get(name.lower().rpartition(".")[2])


def marks_of_temporary(path: str) -> list[str]:
    """The parts of a path that mark a hidden file, lock, backup or unfinished write. It starts with a slash."""
    return _MARKS.findall(path)


def is_meant(name: str, pattern: str) -> bool:
    """Whether a matching name is wanted. A temporary file is wanted only if the pattern names its mark."""
    return all(mark.lower() in f"/{pattern}".lower() for mark in marks_of_temporary(f"/{name}"))


def is_utf_8(name: str) -> bool:
    """Python hands on a name or argument in another charset with surrogates, which nothing can store."""
    return name.isascii() or name.encode(errors="replace").decode() == name
