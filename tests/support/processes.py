"""Shell jobs that say which processes they have started."""

import psutil

from support.server import wait_until


def shell_job(home, name, script):
    home.conf("instance/physical-endpoints/machine", {"technology": "shell"})
    home.job(name, {"job": {"type": "external"}, "config": {"endpoint": "machine", "properties": {"script": script}}})


def started_by_script(home):
    """Waits for the ids that a script writes to the file `pids`, and removes the file."""
    path = home.root / "pids"
    ids = wait_until(lambda: path.exists() and path.read_text().split())
    path.unlink()
    return [int(id_) for id_ in ids]


def is_alive(process_id):
    """A zombie has ended, even if nothing has collected it."""
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
