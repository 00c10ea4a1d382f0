"""Gives each replayed date the files that it had the first time, however many its pattern matches by now."""

from __future__ import annotations

from guzzle_magic.loading.context import RunContext
from guzzle_magic.plugins.formats import SourceFile


def due_files(context: RunContext, files: list[SourceFile]) -> list[SourceFile]:
    if context.run.batch_id < 0 or not files:
        return files
    paths = {file: context.home.relative(file.location) for file in files}
    early = context.repository.files_of_later_batches(context.run, set(paths.values()))
    return [file for file, path in paths.items() if path not in early]
