"""The copies in Cloud Storage from which BigQuery loads files that it cannot read in place."""

from __future__ import annotations

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from guzzle_magic.errors import GuzzleError
from guzzle_magic.tail.buckets import Buckets
from guzzle_magic.tail.destinations import BatchLoad, TailContext
from guzzle_magic.tail.files import CSV, STAGING_FOLDER, FileVersion

AT_A_TIME = 8
"""Within the ten connections that the client keeps open."""


class StagedFiles:
    """A batch's id stands for its files' versions, so a copy's name always means the same bytes."""

    def __init__(self, tail: TailContext, bucket: str, work: BatchLoad) -> None:
        self._tail, self._buckets, self._batch = tail, Buckets(tail.google), work.batch
        self._folder = f"gs://{bucket}/{STAGING_FOLDER}/{work.batch.id}"
        self._header_lines = (work.rule.dest.skip_leading_rows or 0) if work.batch.format == CSV else 0

    def url_of(self, path: str) -> str:
        # BigQuery takes an asterisk for a wildcard.
        return self._folder + path.replace("%", "%25").replace("*", "%2A")

    def upload(self) -> None:
        files = self._batch.good_files
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            are_whole = list(pool.map(self._upload, files))
        self._batch.dropped += [file.url for file, is_whole in zip(files, are_whole, strict=True) if not is_whole]
        self._tail.report.counters.uploaded += sum(are_whole)

    def copies(self, files: list[FileVersion]) -> list[FileVersion]:
        found = self._buckets.files_below(self._folder)
        return [copy._replace(path=file.path) for file in files if (copy := found.get(self.url_of(file.path)))]

    def remove(self) -> None:
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            list(pool.map(self._buckets.delete, self._buckets.files_below(self._folder).values()))

    def _upload(self, file: FileVersion) -> bool:
        self._tail.pause()
        try:
            self._copy(file)
        except GuzzleError:
            if self._tail.storage.is_current(file):
                raise
        return self._tail.storage.is_current(file)

    def _copy(self, file: FileVersion) -> None:
        url = self.url_of(file.path)
        if file.url.startswith("gs://"):
            return self._buckets.copy(file, url)
        with self._tail.storage.at(file.url).open(file) as content:
            if not file.loaded_bytes:
                return self._buckets.create(url, content)
            with tempfile.TemporaryFile() as gained:
                gained.writelines(islice(content, self._header_lines))
                content.seek(max(content.tell(), file.loaded_bytes - 1))
                if content.tell() < file.loaded_bytes:
                    content.readline()  # Up to the end of the last line that was loaded.
                shutil.copyfileobj(content, gained)
                return self._buckets.create(url, gained)
