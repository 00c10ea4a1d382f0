"""Files on this machine: what their names tell, opening and flushing them, and whether one is being written."""

from __future__ import annotations

import errno
import os
import re
import signal
import sys
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from guzzle_magic.errors import DataError
from guzzle_magic.storage.scratch import LazyFile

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


if sys.platform == "linux":
    import fcntl
AT_ONCE = 16
"""The disk serves many waiting files with one flush."""


def is_being_written(path: str) -> bool:
    """Linux grants a read lease only on a file that no process has open for writing."""
    if sys.platform != "linux":
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            os.close(descriptor)
    except OSError as error:
        return error.errno == errno.EAGAIN and _grants_leases(os.path.dirname(os.path.realpath(path)))
    return False


def _grants_leases(folder: str) -> bool:
    """NFS and SMB clients refuse leases that their server has not handed them, whoever is writing."""
    with suppress(OSError), open("/proc/self/mounts") as table:
        mounts = [line.split()[1:3] for line in table]
        above = [mount for mount in mounts if f"{folder}/".startswith(f"{mount[0].rstrip('/')}/")]
        return not max(reversed(above), key=lambda mount: len(mount[0]))[1].startswith(("nfs", "cifs", "smb"))
    return True


def open_unpacked(content: str | LazyFile, name: str, size: int | None = None) -> Any:
    """An Arrow stream, decompressed if the name's ending says so. With `size`, bytes past it are left out."""
    import pyarrow as pa

    path = content if isinstance(content, str) else str(content.path())
    return pa.input_stream(path if size is None else pa.OSFile(path).get_stream(0, size), compression_of(name))


def stat_stamp(found: os.stat_result) -> str:
    """Changes with every write, even one that keeps the size and the modification time."""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"


@contextmanager
def file_errors(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_error(action, name, error) from error


def file_error(action: str, name: str, error: OSError) -> DataError:
    return DataError(f"The file cannot be {action}: {error.strerror or error}.", where=name)


def flush(paths: Collection[Path]) -> None:
    """Gets files onto the disk before a commit names them, so that a power cut cannot lose them."""
    if len(paths) <= 2:
        for path in paths:
            _flush(path)
    else:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(_flush, paths))


def _flush(path: Path) -> None:
    is_windows = os.name == "nt"
    if is_windows and path.is_dir():
        return  # It cannot open a folder, and journals names by itself.
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
