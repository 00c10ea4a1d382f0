"""Saves a file's values, if they are valid and nobody has changed the file. Commands can also try them unsaved."""

from __future__ import annotations

from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.authoring.editing.password_placeholders import MaskedValues
from guzzle_magic.authoring.editing.written_secrets import HomeSecrets
from guzzle_magic.authoring.editing.yaml_text import rewritten
from guzzle_magic.config.code_files import CODE_SUFFIXES
from guzzle_magic.config.documents import Section, parse_document
from guzzle_magic.config.home import NEW, Folder, Home, parse_file
from guzzle_magic.config.validation import ProblemText
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.errors import GuzzleError
from guzzle_magic.runtime.session import Session
from guzzle_magic.storage.atomic_writes import write_files


@dataclass(frozen=True)
class Mistake:
    key: str
    message: str


def save_file(
    home: Home, kind: Kind, name: str, values: str, expected_revision: str | None, *, only_checks: bool
) -> tuple[list[Mistake], list[Mistake], str | None]:
    """Returns the mistakes, the open questions, and the new revision if the file was written."""
    path = kind.path(home, name)
    file, revision = home.relative(path), revision_of(path)
    _require_revision(path, expected_revision or revision, file)
    hidden, text = drafted(home, kind, path, values, keeps_layout=not only_checks)

    def as_mistake(problem: str) -> Mistake:
        """Without the line, which is that of a text that was never saved. Code is edited as its text."""
        if isinstance(problem, ProblemText) and problem.file == file and path.suffix not in CODE_SUFFIXES:
            return Mistake(hidden.scrub(problem.key), hidden.scrub(problem.message))
        return Mistake("", hidden.scrub(problem))

    problems, questions = (
        list(map(as_mistake, found)) for found in kind.review(home, kind.plain_name(home, name), parse_file(text, file))
    )
    if problems or only_checks:
        return problems, questions, None
    _require_revision(path, revision, file)
    write_files({path: encoded(path, text)})
    return [], questions, revision_of(path)


def encoded(path: Path, text: str) -> bytes:
    """The text with the line ends that the file has."""
    has_crlf = path.exists() and b"\r\n" in path.read_bytes()
    return (text.replace("\n", "\r\n") if has_crlf else text).encode()


def drafted(home: Home, kind: Kind, path: Path, values: str, *, keeps_layout: bool = False) -> tuple[MaskedValues, str]:
    """The file's secrets, and the text that it would have with these values. Code is given whole."""
    if path.suffix in CODE_SUFFIXES:
        hidden, _ = HomeSecrets(home).hidden_code(path)
        return hidden, hidden.restore({"text": values})["text"].strip("\n") + "\n"
    hidden = HomeSecrets(home).hidden(kind, path)
    wanted = hidden.restore(parse_document(values, "the values"))
    if not path.exists():
        return hidden, values.strip("\n") + "\n"
    if not keeps_layout:
        return hidden, as_yaml(wanted)
    return hidden, rewritten(path.read_text(encoding="utf-8-sig"), wanted, home.relative(path))


def revision_of(path: Path) -> str:
    try:
        return sha256(path.read_bytes()).hexdigest()[:10]
    except FileNotFoundError:
        return NEW
    except OSError as error:
        raise GuzzleError(f"The file cannot be read: {error.strerror}.", where=str(path)) from error


def _require_revision(path: Path, revision: str, file: str) -> None:
    if revision_of(path) == revision:
        return
    if revision == NEW:
        raise GuzzleError("There is already a file of this name.", where=file, cure="Choose another name.")
    raise GuzzleError(
        "The file has changed on disk since it was opened, so nothing was saved.",
        where=file,
        cure="Open it again (in a form: Discard changes), and repeat your change.",
    )


@dataclass(frozen=True)
class _HomeWithDraft(Home):
    """The home as it would be with one more file saved."""

    folder: Folder
    name: str
    path: Path
    text: str

    def files(self, folder: Folder) -> dict[str, Path]:
        return super().files(folder) | ({self.name: self.path} if folder is self.folder else {})

    def path_of(self, folder: Folder, name: str) -> Path | None:
        return self.path if (folder, name) == (self.folder, self.name) else super().path_of(folder, name)

    def read(self, path: Path) -> Section:
        return parse_file(self.text, self.relative(path)) if path == self.path else super().read(path)


@dataclass(frozen=True)
class _SessionWithDraft(Session):
    draft: Home = field(kw_only=True)

    @property
    def home(self) -> Home:
        return self.draft


def with_draft(session: Session, kind_name: str, name: str, values: str) -> Session:
    home, kind = session.home, KINDS[kind_name]
    assert kind.folder
    path = kind.path(home, name)
    draft = _HomeWithDraft(
        home.root, kind.folder, kind.plain_name(home, name), path, drafted(home, kind, path, values)[1]
    )
    return _SessionWithDraft(session.home_path, session.defaults, session.listener, session.stop, draft=draft)
