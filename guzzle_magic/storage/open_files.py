"""Tells whether a local file is still being written."""

from __future__ import annotations

import errno
import os
import signal
import sys
from contextlib import suppress

if sys.platform == "linux":
    import fcntl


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
