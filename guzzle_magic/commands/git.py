"""Git for `conf/`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from pydantic import Field

from guzzle_magic.authoring.editing.git_history import GitHistory, start_repository
from guzzle_magic.commands.base import Arguments, Confirmable, command
from guzzle_magic.config.git import WorkingCopy, working_copy
from guzzle_magic.display.blocks import Block, Code, Grid, Heading, Paragraph
from guzzle_magic.display.results import Listing, Message, Result
from guzzle_magic.errors import counted
from guzzle_magic.runtime.session import Session

SHORT = 10
_COMMIT_ID = "^[0-9a-f]{4,64}$"


@dataclass(frozen=True, repr=False)
class GitStatus(Result):
    now: WorkingCopy | None
    branches: list[str]

    def to_json(self) -> Any:
        return {"is_in_git": bool(self.now), **asdict(self.now or WorkingCopy("", "", [])), "branches": self.branches}

    def blocks(self) -> Iterable[Block]:
        if self.now is None:
            yield Paragraph("conf/ is not kept in Git. `git init` starts a repository in the home.")
            return
        now = self.now
        yield Heading(now.branch or "No branch", detail=f"at {now.commit[:SHORT]}" if now.commit else "no commit yet")
        yield Grid.of(list(map(asdict, now.changes))) if now.changes else Paragraph("conf/ has no uncommitted change.")


@command(Arguments, role="reader")
def status(session: Session, arguments: Arguments) -> Result:
    """Show the branch and commit of conf/, and its uncommitted changes."""
    if working_copy(session.home.root) is None:
        return GitStatus(None, [])
    versions = GitHistory(session.home)
    return GitStatus(versions.now, versions.branches())


@command(Arguments, role="admin")
def init(session: Session, arguments: Arguments) -> Result:
    """Start a Git repository in the home, unless conf/ is already in one."""
    if working_copy(session.home.root):
        return Message("conf/ is already kept in Git.")
    start_repository(session.home)
    return Message(f"Started a Git repository in {session.home.root}. `git commit MESSAGE` makes its first commit.")


class FilesArguments(Arguments):
    positional: ClassVar[tuple[str, ...]] = ("files",)

    files: tuple[str, ...] = Field((), description="Files or folders, starting with conf/. By default, all of it.")


class DiffArguments(FilesArguments):
    commit: str | None = Field(None, pattern=_COMMIT_ID, description="Show what this commit changed.")


@dataclass(frozen=True, repr=False)
class GitDiff(Result):
    diff: str

    def blocks(self) -> Iterable[Block]:
        return [Code(self.diff.rstrip("\n")) if self.diff else Paragraph("No difference.")]


@command(DiffArguments, role="contributor")
def diff(session: Session, arguments: DiffArguments) -> Result:
    """Show the uncommitted changes in conf/, or those of one commit, with any password hidden."""
    versions, files = GitHistory(session.home), arguments.files
    return GitDiff(versions.diff_of(arguments.commit, files) if arguments.commit else versions.uncommitted_diff(files))


class LogArguments(FilesArguments):
    limit: int = Field(20, ge=1, le=100_000)


@command(LogArguments, role="reader")
def log(session: Session, arguments: LogArguments) -> Result:
    """List the latest commits that changed conf/."""
    commits = GitHistory(session.home).history(arguments.files, arguments.limit)
    return Listing([asdict(each) | {"commit": each.commit[:SHORT]} for each in commits], "There is no commit yet.")


class CommitArguments(FilesArguments):
    positional = ("message", "files")

    message: str = Field(pattern=r"\S", description="Why the change was made.")


@command(CommitArguments, role="contributor")
def commit(session: Session, arguments: CommitArguments) -> Result:
    """Commit the changes in conf/. Whatever else is staged stays as it is."""
    before = GitHistory(session.home)
    before.commit(arguments.message, arguments.files, session.caller.name, is_own=session.caller.role is None)
    after = GitHistory(session.home).now
    files = counted(len(before.now.changes) - len(after.changes), "file")
    return Message(f"Committed {files} as {after.commit[:SHORT]}{f' on {after.branch}' if after.branch else ''}.")


class DiscardArguments(FilesArguments, Confirmable):
    pass


@command(DiscardArguments, role="contributor")
def discard(session: Session, arguments: DiscardArguments) -> Result:
    """Drop the uncommitted changes in conf/, new files included."""
    files = GitHistory(session.home).restore(None, arguments.files, arguments.consent)
    return Message(f"Discarded the changes to {counted(len(files), 'file')}." if files else "There is no change.")


class RestoreArguments(FilesArguments, Confirmable):
    positional = ("commit", "files")

    commit: str = Field(pattern=_COMMIT_ID, description="The commit, as `git log` lists it.")


@command(RestoreArguments, role="contributor")
def restore(session: Session, arguments: RestoreArguments) -> Result:
    """Make conf/ as it was at a commit. Later commits stay, and the difference waits to be committed."""
    if not (files := GitHistory(session.home).restore(arguments.commit, arguments.files, arguments.consent)):
        return Message(f"Nothing differs from {arguments.commit}.")
    return Message(f"Restored {counted(len(files), 'file')} as of {arguments.commit}. Commit to keep it so.")


class BranchArguments(Arguments):
    positional = ("name",)

    name: str | None = Field(None, description="The branch to switch to. Without it, the branches are listed.")
    create: bool = Field(False, description="Make it first, at the present commit.")


@command(BranchArguments, role="contributor")
def branch(session: Session, arguments: BranchArguments) -> Result:
    """List the branches, or switch the home to one. Uncommitted changes come along, or Git refuses."""
    versions = GitHistory(session.home)
    if arguments.name is None:
        rows = [{"branch": name, "is_current": name == versions.now.branch} for name in versions.branches()]
        return Listing(rows, "There is no commit yet, and so no branch.")
    versions.switch(arguments.name, create=arguments.create)
    return Message(f"The home is now on the branch {arguments.name}.")
