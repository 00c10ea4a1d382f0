"""A folder of files."""

from __future__ import annotations

import glob
import os
import re
import stat
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from guzzle_magic.config.model import HomePath
from guzzle_magic.errors import ConfigError, DataError
from guzzle_magic.plugins.datastores import Datastore
from guzzle_magic.plugins.formats import SourceFile


class FileStore(Datastore):
    """A folder."""

    holds_files: ClassVar[bool] = True

    path: HomePath = Field(description="The folder. A relative path starts at the home.")
    type: str = Field("lfs", description="Accepted for Guzzle's sake: the path says what it is.")

    def files(self, pattern: str) -> list[SourceFile]:
        if ".." in re.split(r"[/\\]", pattern):
            raise ConfigError(f"The pattern '{pattern}' leads out of its endpoint.", cure="Remove the '..'.")
        if not os.path.isdir(self.path):
            raise DataError(
                "The endpoint's folder does not exist.", where=self.path, cure="Create it, or correct `path`."
            )
        files = []
        for name in sorted(set(glob.glob(pattern.lstrip("/\\"), root_dir=self.path, recursive=True))):
            location = os.path.normpath(os.path.join(self.path, name))
            try:
                found = os.stat(location)
            except OSError as error:
                raise DataError(f"The file cannot be read: {error.strerror}.", where=name) from None
            if stat.S_ISREG(found.st_mode):
                shown = name.replace(os.sep, "/")
                files.append(SourceFile(location, shown, found.st_size, found.st_mtime_ns, partial(_open, location)))
        return files


def _open(location: str) -> Any:
    import pyarrow as pa

    return pa.input_stream(location, compression="gzip" if location.lower().endswith(".gz") else "detect")
