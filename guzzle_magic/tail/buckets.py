"""Files in Cloud Storage."""

from __future__ import annotations

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.storage.local_files import open_unpacked
from guzzle_magic.storage.scratch import LazyFile
from guzzle_magic.tail.files import Entry, FileVersion
from guzzle_magic.tail.google import Google, explaining

MOST_BYTES_IN_MEMORY = 2**24


class Buckets:
    def __init__(self, google: Google) -> None:
        self._client = google.storage
        self._listed: dict[str, FileVersion] = {}

    def find(self, url: str) -> FileVersion | None:
        bucket, name = split(url)
        with explaining(url):
            blob = self._client.bucket(bucket).get_blob(name) if name else None
        return _file(blob) if blob else None

    def is_folder(self, url: str) -> bool:
        return True  # A prefix exists even while nothing has it.

    def starts(self, folder: str, start: str) -> bool:
        bucket, prefix = split(f"{folder}/{start}")
        with explaining(folder):
            return any(self._client.list_blobs(bucket, prefix=prefix, max_results=1))

    def files_below(self, folder: str) -> dict[str, FileVersion]:
        bucket, prefix = split(f"{folder}/")
        with explaining(folder):
            return {file.url: file for file in map(_file, self._client.list_blobs(bucket, prefix=prefix))}

    def listings(self, root: str, busy: Collection[str]) -> Iterator[tuple[str, set[Entry]]]:
        self._listed = self.files_below(root)
        folders: dict[str, set[Entry]] = defaultdict(set)
        for file in self._listed.values():
            folder, _, name = file.url.rpartition("/")
            if name:
                folders[folder].add((name, file.size, file.modified_ns))
        yield from folders.items()

    def is_being_written(self, file: FileVersion) -> bool:
        return False  # An object appears only when it is complete.

    def as_listed(self, file: FileVersion) -> FileVersion | None:
        found = self._listed.get(file.url) or self.find(file.url)
        return found._replace(path=file.path) if found and found.modified_ns == file.modified_ns else None

    def source_file(self, file: FileVersion) -> SourceFile:
        def download(sink: BinaryIO) -> None:
            with self.open(file) as content:
                shutil.copyfileobj(content, sink)

        unpacked = partial(open_unpacked, LazyFile(download), file.url)
        return SourceFile(file.url, file.path, file.size, file.modified_ns, unpacked)

    @contextmanager
    def open(self, file: FileVersion) -> Iterator[BinaryIO]:
        with tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY) as content:
            with explaining(file.url):
                self._blob(file.url).download_to_file(content, raw_download=True, if_generation_match=file.generation)
            content.seek(0)
            yield cast(BinaryIO, content)

    def create(self, url: str, content: BinaryIO) -> None:
        size = content.seek(0, 2)
        with explaining(url):
            self._blob(url).upload_from_file(content, rewind=True, size=size)

    def copy(self, file: FileVersion, url: str) -> None:
        """Within Cloud Storage, which takes a large object in several calls."""
        rewrite = partial(self._blob(url).rewrite, self._blob(file.url), if_source_generation_match=file.generation)
        with explaining(file.url):
            token, *_ = rewrite()
            while token:
                token, *_ = rewrite(token=token)

    def delete(self, file: FileVersion) -> None:
        from google.api_core.exceptions import NotFound, PreconditionFailed

        with explaining(file.url), suppress(NotFound, PreconditionFailed):
            self._blob(file.url).delete(if_generation_match=file.generation)

    def _blob(self, url: str) -> Any:
        bucket, name = split(url)
        return self._client.bucket(bucket).blob(name)


def split(url: str) -> tuple[str, str]:
    """The bucket, and the name in it."""
    bucket, _, name = url.removeprefix("gs://").partition("/")
    return bucket, name


def _file(blob: Any) -> FileVersion:
    """An object's time of creation is its content's: a change of metadata leaves it alone."""
    modified_ns = round((blob.time_created or blob.updated).timestamp() * 1e6) * 1000
    url, checksum = f"gs://{blob.bucket.name}/{blob.name}", f"{blob.crc32c or blob.generation} {blob.size}"
    return FileVersion(
        url, f"/{blob.name}", blob.size, modified_ns, checksum, blob.generation, head=blob.md5_hash or checksum
    )
