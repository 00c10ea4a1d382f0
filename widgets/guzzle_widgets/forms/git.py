"""The changes, branches and history of `conf/`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guzzle_widgets import look
from guzzle_widgets.console import Console, as_blocks
from guzzle_widgets.desk import Desk, Form, Page

SHOWN_COMMITS = 50
_TINTS = {"+": "rgba(46, 160, 67, .18)", "-": "rgba(207, 34, 46, .15)", "@": "rgba(128, 128, 128, .12)"}


class GitPage(Page):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._console = desk, Console(desk)
        self._branch = look.dropdown([], on_change=lambda name: self._change("branch", f"name={name}"))
        self._new_branch = look.text_box(placeholder="Its name")
        self._changes = look.select(lambda file: self._diff(*filter(None, [file])))
        self._commits = look.select(self._choose_commit)
        self._clean, self._message = look.markup(classes="hint"), look.text_box(placeholder="Why it was changed")
        commit = look.button("Commit", self._commit, "primary")
        discard = look.button("Discard…", lambda: self._change("discard", *filter(None, [self._changes.value])))
        self._restore = look.button("Restore…", lambda: self._change("restore", self._commits.value))
        self._committing = look.column(self._changes, look.field("Message", self._message), look.row(commit, discard))
        make = look.button("Make", lambda: self._change("branch", f"name={self._new_branch.value.strip()}", "--create"))
        branches = look.fields(
            look.field("Branch", self._branch, "Runs use the branch that is chosen here.", classes="long"),
            look.field("New branch", look.box([self._new_branch, make], "pair with-picker"), classes="long"),
        )
        self._history = look.card(
            "History",
            self._commits,
            look.row(self._restore),
            hint="Choose a commit to see what it changed, or to go back to it.",
        )
        self._in_git = look.column(
            branches,
            look.card("Changes", self._clean, self._committing, hint="Choose what to see, commit or discard."),
            self._history,
        )
        start = look.row(look.button("Start a repository", lambda: self._change("init"), "primary"))
        self._outside = look.card("Not in Git", start, hint="With Git, each run records the commit of conf/.")
        self.widget = look.column(self._outside, self._in_git, self._console.widget)

    def enter(self, **subject: str) -> None:
        if self._refresh()["changes"]:
            self._diff()
        else:
            self._console.clear()

    def _refresh(self) -> Any:
        status = self._desk.ask("git", "status")
        look.show(self._outside, not status["is_in_git"])
        look.show(self._in_git, status["is_in_git"])
        look.offer(
            self._branch, status["branches"] or filter(None, [status["branch"]]), status["branch"], or_first=False
        )
        changes = {change["file"]: f"{change['change']} · {change['file']}" for change in status["changes"]}
        commits = self._desk.ask("git", "log", f"limit={SHOWN_COMMITS}") if status["commit"] else []
        look.offer(self._changes, {"": "all changes", **changes}, "")
        label = "{commit} · {date:.16} · {author} · {subject}".format_map
        look.offer(self._commits, {commit["commit"]: label(commit) for commit in commits}, None, or_first=False)
        self._clean.value = "" if changes else "conf/ has no uncommitted change."
        look.show(self._committing, bool(changes))
        self._restore.disabled = True
        look.show(self._history, bool(commits))
        return status

    def _choose_commit(self, commit: str) -> None:
        self._restore.disabled = False
        self._diff(f"commit={commit}")

    def _diff(self, *words: str) -> None:
        self._console.run(["git", "diff", *words], render=_coloured)

    def _commit(self) -> None:
        if not (message := self._message.value.strip()):
            self._console.complain("Write a message first: why was this changed?")
        else:
            self._change("commit", f"message={message}", *filter(None, [self._changes.value]))

    def _change(self, *words: str) -> None:
        self._carry_out(["git", *words])

    def _carry_out(self, words: Sequence[str]) -> None:
        result = self._console.run(words, carry_out=self._carry_out)
        if result and result.proposal:
            return
        if result:
            self._message.value = self._new_branch.value = ""
        self._refresh()


def _coloured(result: Any) -> str:
    def row(line: str) -> str:
        style = "font-weight:600" if line.startswith(("--- ", "+++ ")) else f"background:{_TINTS.get(line[:1], 'none')}"
        return f'<div style="{style}">{look.safe(line)}</div>'

    rows = "".join(map(row, result.diff.splitlines()))
    return f'<pre style="max-height:28em;overflow:auto">{rows}</pre>' if rows else as_blocks(result)


FORM = Form(
    "Git",
    "See, commit, discard and restore changes to conf/, and switch branches.",
    "git status, git diff, git commit, git discard, git restore, git branch, git log",
    GitPage,
    75,
)
