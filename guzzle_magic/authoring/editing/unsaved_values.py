"""Lets a command see values that are not saved yet, as if they were."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.authoring.editing.saving import drafted
from guzzle_magic.config.documents import Section, parse_document
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.runtime.session import Session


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
        return parse_document(self.text, self.relative(path)) if path == self.path else super().read(path)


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
    draft = _HomeWithDraft(home.root, kind.folder, name, path, drafted(home, kind, path, values)[1])
    return _SessionWithDraft(session.home_path, session.defaults, session.listener, session.stop, draft=draft)
