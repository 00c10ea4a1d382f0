"""The history of `conf/`, through the user's own Git, with its settings and hooks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from guzzle_magic.authoring.editing.written_secrets import SEARCHED_SUFFIXES, HomeSecrets, Unsearchable
from guzzle_magic.config.git import CONF, WorkingCopy, git, working_copy
from guzzle_magic.config.home import JOB_SUFFIXES, Home
from guzzle_magic.display.blocks import Block, Grid, Paragraph
from guzzle_magic.display.consent import Consent, Proposal
from guzzle_magic.errors import GuzzleError, UsageError, counted, nearest
from guzzle_magic.repository.backend import in_parts
from guzzle_magic.secret_masking import MASK
from guzzle_magic.storage.atomic_writes import delete_files

_ONLY_FILES = "No commit, table or load state is changed."


@dataclass(frozen=True)
class Commit:
    commit: str
    date: str
    author: str
    subject: str


class GitHistory:
    def __init__(self, home: Home) -> None:
        if (found := working_copy(home.root)) is None:
            raise UsageError("conf/ is not kept in Git.", cure="`guzzle git init` starts a repository in the home.")
        self._home, self._secrets = home, HomeSecrets(home)
        self.now: WorkingCopy = found

    def branches(self) -> list[str]:
        return self._git("branch", "--format=%(refname:lstrip=2)", "--list", "[!(]*").splitlines()

    def switch(self, name: str, *, create: bool) -> None:
        if name.startswith("-"):
            raise UsageError(f"'{name}' cannot be a branch's name.")
        if not create and name not in (known := self.branches()):
            raise UsageError(f"There is no branch '{name}'.", cure=f"{nearest(name, known)} --create makes it.".strip())
        self._git("switch", *["--create"] * create, name)

    def history(self, files: Sequence[str], limit: int) -> list[Commit]:
        if not self.now.commit:
            return []
        options = (f"--max-count={limit}", "--no-show-signature", "--format=%H%x1f%ai%x1f%an%x1f%s", "-z")
        entries = self._git("log", *options, "--", *self._paths(files)).split("\0")
        return [Commit(*entry.split("\x1f", 3)) for entry in entries if entry]

    def commit(self, message: str, files: Sequence[str], author: str, *, is_own: bool) -> None:
        """With `is_own`, Git's configured identity is used for the author, if there is one."""
        if not (changed := self._changed(paths := self._paths(files))):
            raise UsageError("There is no change to commit.")
        texts = ((f"{CONF}/{path}", self._text_now(path)) for path in changed if path.endswith(SEARCHED_SUFFIXES))
        self._secrets.refuse(texts, "Nothing was committed", "${env:NAME}")
        identity = ["-c", f"user.name={author}", "-c", "user.email="]
        with suppress(GuzzleError):
            if is_own and self._git("config", "user.name") and self._git("config", "user.email"):
                identity = []
        paths += self._new_ignore_file()
        self._git("add", "--all", "--", *paths)
        self._git(*identity, "commit", "--only", f"--message={message}", "--", *paths)

    def _new_ignore_file(self) -> list[str]:
        """The home's .gitignore goes with the first commit, so that a clone does not commit its data and state."""
        with suppress(GuzzleError):  # conf/ is a repository of its own.
            return self._git("ls-files", "--others", "--exclude-standard", "--", "../.gitignore").splitlines()
        return []

    def restore(self, commit: str | None, files: Sequence[str], consent: Consent) -> list[str]:
        """Makes the files as they were at the commit, by default the latest. Returns those that it changed."""
        if not self.now.commit:
            raise UsageError("There is no commit to go back to.", cure="`config delete` removes a file.")
        source = self._git("rev-parse", "--verify", f"{commit or 'HEAD'}^{{commit}}").strip()
        paths = self._paths(files)
        uncommitted = self._changed(paths)
        differing = self._git("diff", "--name-only", "--relative", "--no-renames", "-z", source, "--", *paths)
        if not (changed := sorted({*filter(None, differing.split("\0")), *uncommitted})):
            return []
        kept = set(self._git("ls-tree", "-r", "--name-only", "-z", source, "--", *paths).split("\0"))
        rows = [
            [f"{CONF}/{path}", "restored" if path in kept else "deleted", "lost" if path in uncommitted else ""]
            for path in changed
        ]
        subject = counted(len(rows), "file") if rows[1:] else rows[0][0]
        question = f"Restore {subject} as of {commit}?" if commit else f"Discard the changes to {subject}?"
        details: list[Block] = [Grid(["file", "will be", "its uncommitted changes"], rows), Paragraph(_ONLY_FILES)]
        consent.require(Proposal(question, details, [source, {path: self._text_now(path) for path in changed}]))
        for some in in_parts(path for path in changed if path not in kept):
            self._git("rm", "--cached", "--force", "--quiet", "--ignore-unmatch", "--", *some)
            delete_files(self._home.root / CONF / path for path in some)
        for some in in_parts(path for path in changed if path in kept):
            self._git("restore", f"--source={source}", "--staged", "--worktree", "--", *some)
        return changed

    def uncommitted_diff(self, files: Sequence[str]) -> str:
        before = self.now.commit
        return "".join(
            self._diff(path, self._text_at(before, path), self._text_now(path))
            for path in self._changed(self._paths(files))
        )

    def diff_of(self, commit: str, files: Sequence[str]) -> str:
        options = ("--name-only", "--relative", "--no-renames", "--diff-merges=first-parent", "--format=", "-z")
        paths = self._git("show", "--no-show-signature", *options, commit, "--", *self._paths(files)).split("\0")
        return "".join(
            self._diff(path, self._text_at(f"{commit}^", path), self._text_at(commit, path)) for path in paths if path
        )

    def _diff(self, path: str, before: str, after: str) -> str:
        """Diffs in Python rather than Git, because masking passwords needs the whole file."""
        from difflib import unified_diff

        name = f"{CONF}/{path}"
        if not path.endswith(JOB_SUFFIXES):
            return f"--- {name}\n+++ {name}\nChanged. Only YAML, SQL and Python files are shown.\n"
        try:
            # Each mask carries a tag until the lines are compared, so that a changed password shows as a change.
            old, new = (self._secrets.masking(name, text, lambda s: f"\0{hash(s)}\0") for text in (before, after))
        except Unsearchable:
            return f"--- {name}\n+++ {name}\nChanged. It is not shown, since one version is not valid YAML.\n"
        lines = unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
        return re.sub(r"\0-?\d+\0", MASK, "".join(f"{line}\n" for line in lines))

    def _changed(self, paths: Sequence[str]) -> list[str]:
        changed = (change.file.removeprefix(f"{CONF}/") for change in self.now.changes)
        return [file for file in changed if any(path in (".", file) or file.startswith(f"{path}/") for path in paths)]

    def _text_at(self, commit: str, path: str) -> str:
        with suppress(GuzzleError):  # The file, or the commit's parent, does not exist.
            return self._git("cat-file", "blob", f"{commit}:./{path}") if commit else ""
        return ""

    def _text_now(self, path: str) -> str:
        file = self._home.root / CONF / path
        if file.is_symlink():
            return str(file.readlink())
        return file.read_bytes().decode(errors="replace") if file.is_file() else ""

    def _paths(self, files: Sequence[str]) -> list[str]:
        for file in files:
            if not f"{file}/".startswith(f"{CONF}/") or ".." in re.split(r"[/\\]", file):
                raise UsageError(f"'{file}' is not in conf/.", cure="Name files as `git status` does.")
        return [file.removeprefix(CONF).strip("/") or "." for file in files] or ["."]

    def _git(self, *arguments: str) -> str:
        return git(self._home.root, *arguments)


def start_repository(home: Home) -> None:
    if not (ignored := home.root / ".gitignore").exists():
        home.write(ignored, ".guzzle/\ndata/\n")
    git(home.root, "init", "--quiet", "--initial-branch=main", "..")
