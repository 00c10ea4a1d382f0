"""What a control file says about its data file: the number of records, and checksums."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass

from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import SourceFile

CONTROL_FILE_BYTES = 4096
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""By the number of hexadecimal digits."""
_COUNT = re.compile(rb"(?im)^\W*count\W*?[,;:=\t ][ \"]*(\d+)[\",;\t ]*\r?$")
_NAMED_SUM = re.compile(rb"(?im)^\W*(?:checksum|md5|sha-?\d+)(?:sum)?(?: ?\(.*\))?\"?[,;:=\t ]+\"?([^\"\s]*)")
# As md5sum and sha256sum write it.
_BARE_SUM = re.compile(rb"(?im)^\W*([0-9a-f]{32,})(?:\s|$)")


@dataclass(frozen=True)
class Control:
    name: str
    count: int | None
    checksums: tuple[str, ...]

    @classmethod
    def read(cls, control: SourceFile, data: SourceFile) -> Control:
        with control.open() as stream:
            # Digits are the same bytes in every usual charset, but for the zeros of UTF-16.
            text = stream.read(CONTROL_FILE_BYTES).replace(b"\0", b"")
        count = _COUNT.search(text)
        sums = [found.decode("latin-1").lower() for found in (*_NAMED_SUM.findall(text), *_BARE_SUM.findall(text))]
        if not count and not sums:
            cure = "It needs a line such as `count, 42` or `checksum, HEX`."
            raise DataError(f"{control.name} gives no count.", where=data.name, cure=cure)
        for unknown in (given for given in sums if len(given) not in _ALGORITHMS):
            what = f"{control.name} gives the checksum '{unknown}', which cannot be checked."
            raise DataError(what, where=data.name, cure="Use MD5, SHA-1, SHA-256 or SHA-512, in hexadecimal.")
        return cls(control.name, int(count[1]) if count else None, tuple(sums))

    def checksum_error(self, file: SourceFile) -> DataError | None:
        for given in self.checksums:
            digest = hashlib.new(_ALGORITHMS[len(given)], usedforsecurity=False)
            with (file.open_packed or file.open)() as stream:
                while chunk := stream.read(2**20):
                    digest.update(chunk)
            if (found := digest.hexdigest()) != given:
                what = f"The file's {digest.name} is {found}, but {self.name} says {given}."
                return DataError(what, where=file.name, cure="Have it sent again.")
        return None
