"""Calls Git, and tells which commit `conf/` is at."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guzzle_magic.errors import GuzzleError

CONF = "conf"
_KINDS_OF_CHANGE = {"A": "new", "D": "deleted"}


@dataclass(frozen=True)
class FileChange:
    file: str
    change: str


@dataclass(frozen=True)
class WorkingCopy:
    branch: str
    """Empty on a detached commit."""
    commit: str
    """Empty before the first."""
    changes: Sequence[FileChange]


def git(root: Path, *arguments: str) -> str:
    """Runs in `conf/`, which may be a part of a repository or a repository of its own."""
    import subprocess

    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.quotePath=false", *arguments]
    try:
        done = subprocess.run(command, cwd=root / CONF, stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, ValueError) as error:
        raise GuzzleError(f"Git cannot be started: {error}.", cure="Check that it is installed and on PATH.") from error
    if done.returncode:
        raise GuzzleError(f"Git refused: {(done.stderr or done.stdout).decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def working_copy(root: Path) -> WorkingCopy | None:
    """None where `conf/` is in no repository, or in one that ignores it."""
    if (top := _top_folder(root)) is None:
        return None
    inside = "".join(f"{part}/" for part in (root / CONF).resolve().relative_to(top).parts)
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-uall", "--ignored=matching", "-z")
    head: dict[str, str] = {}
    changes = []
    for entry in filter(None, git(root, "status", *options, "--", ".").split("\0")):
        kind, rest = entry.split(" ", 1)
        if kind == "#":
            name, value = rest.split(" ", 1)
            head[name] = value
        elif kind != "!":
            file = rest.split(" ", {"?": 0, "1": 7, "u": 9}[kind])[-1].removeprefix(inside)
            change = {"?": "new", "u": "in conflict"}.get(kind) or _KINDS_OF_CHANGE.get(rest.strip(".")[0], "modified")
            changes.append(FileChange(f"{CONF}/{file}", change))
        elif inside.startswith(rest):
            return None
    branch, commit = head["branch.head"].removeprefix("(detached)"), head["branch.oid"].removeprefix("(initial)")
    return WorkingCopy(branch, commit, sorted(changes, key=lambda change: change.file))


_latest: dict[Path, tuple[object, tuple[str, bool]]] = {}


def config_version(root: Path) -> tuple[str, bool]:
    """The commit, if any, and whether `conf/` differs from it. Git is asked only after something has changed."""
    if (top := _top_folder(root)) is None:
        return "", False
    try:
        # Git moves HEAD by renaming lock files in its folder, which changes that folder's time.
        signature = (os.stat(_git_folder(top)).st_mtime_ns, _file_stats(str(root / CONF)))
        if root not in _latest or _latest[root][0] != signature:
            found = working_copy(root)
            _latest[root] = signature, (found.commit, bool(found.changes)) if found and found.commit else ("", False)
    except (OSError, GuzzleError):  # No run fails for want of Git.
        return "", False
    return _latest[root][1]


def _top_folder(root: Path) -> Path | None:
    conf = (root / CONF).resolve()
    return next((folder for folder in (conf, *conf.parents) if os.path.exists(folder / ".git")), None)


def _git_folder(top: Path) -> Path:
    """In a linked worktree or a submodule, `.git` is a file that names it."""
    marker = top / ".git"
    return marker if marker.is_dir() else top / os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()


def _file_stats(folder: str) -> list[object]:
    stamps: list[object] = [folder]
    with _opened(folder) as opened:
        for entry in os.scandir(opened):
            if not entry.is_dir(follow_symlinks=False):
                found = entry.stat(follow_symlinks=False)
                stamps.append((entry.name, found.st_mtime_ns, found.st_size))
            elif entry.name != ".git":
                stamps.append(_file_stats(os.path.join(folder, entry.name)))
    return stamps


@contextmanager
def _opened(folder: str) -> Iterator[Any]:
    """Through a descriptor, which Windows lacks, the system need not walk each file's whole path."""
    if os.scandir not in os.supports_fd:
        yield folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
