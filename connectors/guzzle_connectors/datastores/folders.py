"""The two kinds of place that hold files: a folder on this machine, and a prefix in an object store."""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from guzzle_connectors.extras import from_extra
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.atomic_writes import replacing
from guzzle_magic.storage.local_files import file_errors, is_utf_8, open_unpacked, stat_stamp
from guzzle_magic.storage.scratch import LazyFile


def below(name: str) -> str:
    """A path or pattern that is sure to stay inside its endpoint."""
    if ".." in re.split(r"[/\\]", name):
        raise ConfigError(f"'{name}' leads out of its endpoint.", cure="Remove the '..'.")
    return name.lstrip("/\\")


def _source_file(
    location: str, name: str, size: int, modified_ns: int, stamp: str, content: str | LazyFile
) -> SourceFile:
    unpacked, packed = partial(open_unpacked, content, name), partial(open_unpacked, content, "")
    return SourceFile(location, name, size, modified_ns, unpacked, open_packed=packed, stamp=stamp)


class LocalFolder:
    def __init__(self, path: str) -> None:
        self._path = path

    def files(self, pattern: str) -> Iterator[SourceFile]:
        if not os.path.isdir(self._path):
            raise DataError(
                "The endpoint's folder does not exist.", where=self._path, cure="Create it, or correct `path`."
            )
        by_inode: dict[int, list[SourceFile]] = defaultdict(list)
        for name in set(glob.glob(pattern, root_dir=self._path, recursive=True)):
            if not is_utf_8(name):
                raise DataError("The file's name is not UTF-8.", where=ascii(name)[1:-1], cure="Rename it.")
            location = os.path.normpath(os.path.join(self._path, name))
            with file_errors("read", name):
                found = os.stat(location)
            if stat.S_ISREG(found.st_mode):
                version = found.st_size, found.st_mtime_ns, stat_stamp(found)
                by_inode[found.st_ino].append(_source_file(location, name.replace(os.sep, "/"), *version, location))
        for files in by_inode.values():
            yield from files if len(files) == 1 else self._each_once(files)

    def _each_once(self, files: list[SourceFile]) -> Iterable[SourceFile]:
        """A link such as `latest.csv` gives way to the name that it points at."""
        folder, chosen = Path(self._path).resolve(), {}
        for file in sorted(files, key=lambda file: file.name):
            real = Path(file.location).resolve()
            if real not in chosen or real == folder / file.name:
                chosen[real] = file
        return chosen.values()

    def has(self, name: str) -> bool:
        return Path(self._path, name).exists()

    def move(self, name: str, new_name: str) -> None:
        with file_errors("moved", name):
            (path := Path(self._path, new_name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(Path(self._path, name), path)

    def put(self, source: Path, name: str) -> None:
        """Readers see the old file or the new one, never a part."""
        with file_errors("written", name), replacing(Path(self._path, name)) as draft:
            shutil.move(source, draft)


class Bucket:
    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        self._url = url.rstrip("/")
        settings = {key.lower(): value for key, value in options.items()}
        allows_http = any(settings.pop(key) == "true" for key in list(settings) if key.endswith("allow_http"))
        with self._explaining():
            self._store = from_extra("cloud", "obstore.store").from_url(
                self._url, config=settings, client_options={"allow_http": allows_http, "timeout": "1h"}
            )

    def files(self, pattern: str) -> list[SourceFile]:
        parts = pattern.removeprefix("./").split("/")
        prefix = "/".join(takewhile(lambda part: not re.search(r"[*?[]", part), parts[:-1]))
        with self._explaining():
            found = [entry for page in self._store.list(prefix or None) for entry in page]
        return [self._file(entry) for entry in found if _matches(entry["path"].split("/"), parts)]

    def has(self, name: str) -> bool:
        return bool(self.files(glob.escape(name)))

    def folders(self, name: str) -> list[str]:
        with self._explaining():
            return sorted(path.rpartition("/")[2] for path in self._store.list_with_delimiter(name)["common_prefixes"])

    def move(self, name: str, new_name: str) -> None:
        with self._explaining():
            self._store.rename(name, new_name)

    def put(self, source: Path, name: str) -> None:
        with self._explaining():
            self._store.put(name, source)

    def _file(self, entry: Mapping[str, Any]) -> SourceFile:
        name = entry["path"]

        def download(sink: Any) -> None:
            with self._explaining():
                sink.writelines(self._store.get(name).stream())

        modified_ns = round(entry["last_modified"].timestamp() * 1000) * 10**6
        stamp = f"{entry['size']} {modified_ns} {entry['e_tag']}"
        return _source_file(f"{self._url}/{name}", name, entry["size"], modified_ns, stamp, LazyFile(download))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (from_extra("cloud", "obstore.exceptions").BaseError, OSError, ValueError) as error:
            what = f"The object store refused: {str(error).splitlines()[0]}"
            raise DataError(what, where=self._url, cure="Check the endpoint's path and storage_options.") from error


def _matches(name: Sequence[str], pattern: Sequence[str]) -> bool:
    """As a local glob does: `**` spans folders, and wildcards pass over hidden names."""
    if not name or not pattern:
        return not name and not pattern
    is_visible = not name[0].startswith(".")
    if pattern[0] == "**":
        return _matches(name, pattern[1:] or ["*"]) or (is_visible and _matches(name[1:], pattern))
    fits = fnmatchcase(name[0], pattern[0]) and (is_visible or pattern[0].startswith("."))
    return fits and _matches(name[1:], pattern[1:])
