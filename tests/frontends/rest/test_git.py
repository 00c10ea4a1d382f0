import os
import shutil
import subprocess

import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.config import git as calls
from support.batches import failure
from support.programs import require


@pytest.fixture(autouse=True)
def _git_without_the_users_settings(monkeypatch):
    require(shutil.which("git"), "Git", "git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("JUPYTERHUB_USER", "ana")


@pytest.fixture
def home(home):
    home.conf("instance/physical-endpoints/here", {"technology": "shell"})
    home.job("job", {"job": {"type": "external"}, "config": {"endpoint": "here", "properties": {"script": ":"}}})
    return home


def real_git(folder, *words):
    command = ["git", "-c", "user.name=ben", "-c", "user.email=ben@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def git(home, *words):
    return home.guzzle.command("git", *words).to_json()


def version(home):
    run = home.guzzle.command("runs", home.run().job_instance_id)
    return run.config_commit, run.config_modified


def test_a_run_records_the_commit_and_asks_git_only_after_a_change(home, monkeypatch):
    assert version(home) == (None, None) and home.run().started_by == "ana"
    real_git(top := home.root.parent, "init")
    real_git(top, "add", "home/conf")
    real_git(top, "commit", "-m", "First")
    first = real_git(top, "rev-parse", "HEAD")
    assert version(home) == (first, False)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "git", None)
        assert version(home) == (first, False)
    home.conf("instance/physical-endpoints/here", {"technology": "shell", "shell": "sh"})
    assert version(home) == (first, True)
    real_git(top, "commit", "-am", "Second")
    assert version(home) == (real_git(top, "rev-parse", "HEAD"), False)
    real_git(top, "reset", "--soft", first)
    assert version(home) == (first, True)


def test_a_repository_that_ignores_the_home_says_nothing_about_it(home):
    real_git(top := home.root.parent, "init")
    (top / ".gitignore").write_text("home/\n")
    real_git(top, "commit", "--allow-empty", "-m", "First")
    assert version(home) == (None, None) and "not kept in Git" in str(failure(git, home, "log"))


def test_commits_branches_and_history(home):
    git(home, "init")
    (home.root / "notes.txt").write_text("Staged by hand.")
    real_git(home.root, "add", "notes.txt")
    assert "Committed 4 files" in git(home, "commit", "Start the home")["message"]
    assert real_git(home.root, "status", "--short", "-uno") == "A  notes.txt"
    assert "no change" in str(failure(git, home, "commit", "Nothing"))

    git(home, "branch", "trial", "--create")
    home.job("new é", "job: {type: external}\n")
    (home.root / "conf/instance/physical-endpoints/inbox.yml").unlink()
    new, deleted = "conf/default/jobs/new é.yml", "conf/instance/physical-endpoints/inbox.yml"
    assert git(home, "status")["changes"] == [{"file": new, "change": "new"}, {"file": deleted, "change": "deleted"}]
    before = git(home, "diff", new)["diff"]
    assert before.endswith("+job: {type: external}\n") and "-technology: file" in git(home, "diff")["diff"]
    git(home, "commit", "Add a job", new)
    latest, first = git(home, "log")
    assert (latest["author"], latest["subject"], first["subject"]) == ("ana", "Add a job", "Start the home")
    assert git(home, "diff", f"commit={latest['commit']}")["diff"] == before
    assert "+technology: delta" in git(home, "diff", f"commit={first['commit']}")["diff"]

    assert "Did you mean 'main'?" in str(failure(git, home, "branch", "mian"))
    git(home, "branch", "main")
    assert not (home.root / new).exists() and git(home, "status")["branches"] == ["main", "trial"]
    for words in (("diff", "conf/../notes.txt"), ("commit", "x", "notes.txt"), ("branch", "name=--orphan", "--create")):
        assert failure(git, home, *words).exit_status == 2


def test_passwords_are_neither_committed_nor_shown(home):
    git(home, "init")
    home.conf("a", "password: before-1\nprivate_key: |\n  line-one\n  line-two\nb: 1\nc: 2\n")
    assert "written out in conf/a.yml:1" in str(failure(git, home, "commit", "Start"))
    real_git(home.root, "add", "conf")
    real_git(home.root, "commit", "-m", "Start")
    home.conf("a", "password: after-2\nprivate_key: |\n  line-one\n  line-two\nb: 1\nc: 3\n# pwd: old\n")
    home.conf("flow", "a: {token: 'in-flow', url: 'ftp://u:in-url@h', key: '${env:KEY}'}\n")
    home.conf("broken", "a: {token: 'in-flow', url: 'ftp://u:in-url@h', key: '${env:KEY}'\n")
    diff = git(home, "diff")["diff"]
    assert "-password: ***\n+password: ***" in diff and "+c: 3" in diff and "${env:KEY}" in diff
    assert [text for text in ("before-1", "after-2", "line-", "old", "in-flow", "in-url") if text in diff] == []
    assert "conf/broken.yml is not valid YAML" in str(failure(git, home, "commit", "Broken", "conf/broken.yml"))


def files_of(home):
    return {path.name: path.read_text() for path in home.root.glob("conf/**/*.yml")}


def test_the_first_commit_takes_the_ignore_file_along(home):
    git(home, "init")
    git(home, "commit", "First")
    assert ".gitignore" in real_git(home.root, "ls-files").split()
    assert real_git(home.root, "status", "--porcelain") == ""


def test_discard_asks_and_then_drops_changed_new_and_deleted_files(home):
    git(home, "init")
    git(home, "commit", "First")
    committed = files_of(home)
    home.job("job", "changed: true")
    home.job("staged", "a: b")
    real_git(home.root, "add", "conf")
    home.job("new *", "a: b")
    (home.root / "conf/instance/physical-endpoints/here.yml").unlink()
    (home.root / "notes.txt").write_text("mine")
    with pytest.raises(GuzzleError, match="Discard the changes to 4 files") as caught:
        git(home, "discard")
    home.job("job", "changed: again")
    with pytest.raises(GuzzleError, match="The plan has changed"):
        git(home, "discard", f"confirm={caught.value.result.fingerprint}")
    git(home, "discard", "conf/default/jobs/new *.yml", "--yes")
    assert len(git(home, "status")["changes"]) == 3
    git(home, "discard", "--yes")
    assert files_of(home) == committed
    assert real_git(home.root, "status", "--porcelain") == "?? notes.txt"


def test_restore_goes_back_to_a_commit_and_keeps_the_later_ones(home):
    git(home, "init")
    git(home, "commit", "First")
    first = files_of(home)
    home.guzzle.command("config", "rename", "job", "job", "other", "--yes")
    git(home, "commit", "Second")
    second, (latest, earliest) = files_of(home), (entry["commit"] for entry in git(home, "log"))
    git(home, "restore", earliest, "--yes")
    assert files_of(home) == first
    assert len(git(home, "log")) == 2
    git(home, "restore", latest, "--yes")
    assert (files_of(home), git(home, "status")["changes"]) == (second, [])
