"""A folder of files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import ClassVar

from pydantic import Field

from guzzle_connectors.datastores.folders import Bucket, LocalFolder, below
from guzzle_connectors.formats.unpacking import members
from guzzle_magic.config.asks import Ask
from guzzle_magic.config.model import HomePath, ignored
from guzzle_magic.config.secret_fields import StorageOptions
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.plugins.formats import Format, SourceFile
from guzzle_magic.plugins.targets import Target


class FileStore(Datastore):
    """A folder, on this machine or on S3, ADLS or GCS."""

    holds_files: ClassVar[bool] = True

    path: HomePath = Field(description="The folder, or an s3://, abfss:// or gs:// URL. Relative to the home.")
    type: str = ignored("lfs", "the path says what it is.")
    storage_options: StorageOptions = Field({}, description="An object store's credentials and settings.")

    asks: ClassVar = {**Datastore.asks, "path": Ask("Folder", picks="folder")}

    def files(self, pattern: str) -> list[SourceFile]:
        inside_zip = re.fullmatch(r"(.*?\.zip)/(.+)", pattern, re.IGNORECASE)
        pattern, member_pattern = inside_zip.groups() if inside_zip else (pattern, "*")
        return [
            member
            for file in sorted(self._matching(below(pattern)), key=lambda file: file.name)
            for member in (members(file, member_pattern) if file.name.lower().endswith(".zip") else [file])
        ]

    def move(self, name: str, new_name: str) -> None:
        self._folder().move(below(name), below(new_name))

    def address(self, table: str) -> str:
        return f"{self.path.rstrip('/')}/{below(table)}"

    def file_target(self, engine: Engine, path: str, format_: Format) -> Target:
        from guzzle_connectors.datastores.file_target import FileTarget

        return FileTarget(engine, self._folder(), below(path), format_)

    def _matching(self, pattern: str) -> Iterator[SourceFile]:
        folders, slash, name = pattern.rpartition("/")
        if not re.search(r"[*?]", name):
            yield from self._folder().files(pattern)
            return
        # `*.csv` is meant to take the `.CSV` of a Windows export too. Of the rest of a name, nobody can tell.
        meant = re.sub(r"(\.[A-Za-z0-9]+)+$", lambda ending: _in_any_case(ending[0]), name)
        for file in self._folder().files(folders + slash + _in_any_case(name)):
            if not fnmatchcase(file.name.rpartition("/")[2], meant):
                raise DataError(
                    f"The file matches '{pattern}' only in another letter case.",
                    where=file.name,
                    cure="Rename it, or put the letters that differ in brackets: [Oo] takes both, and [o] only one.",
                )
            yield file

    def _folder(self) -> LocalFolder | Bucket:
        return Bucket(self.path, self.storage_options) if "://" in self.path else LocalFolder(self.path)


def _in_any_case(pattern: str) -> str:
    """Letters in brackets stay as they are."""
    return re.sub(
        r"\[!?.[^]]*]|([A-Za-z])", lambda part: f"[{part[1]}{part[1].swapcase()}]" if part[1] else part[0], pattern
    )
