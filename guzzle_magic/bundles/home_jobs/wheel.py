"""Packs the installed guzzle-magic as a wheel, so that Databricks runs the very code that was tried here."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import zipfile
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

_WHEEL = b"Wheel-Version: 1.0\nGenerator: guzzle-magic\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> tuple[str, bytes]:
    """Its file name and content, which are the same for the same code."""
    installed = distribution("guzzle-magic")
    files: dict[str, bytes] = {}
    for package in sorted({point.module.partition(".")[0] for point in installed.entry_points}):
        files |= _files_of(package)
    metadata, entry_points = (str(installed.read_text(name)) for name in ("METADATA", "entry_points.txt"))
    # Serverless compute reuses an installed package for as long as its version stays the same.
    digest = hashlib.sha256(_record(files) + entry_points.encode()).hexdigest()[:10]
    version = f"{installed.version.partition('+')[0]}+g{digest}"
    info = f"guzzle_magic-{version}.dist-info"
    files[f"{info}/METADATA"] = re.sub(r"(?m)^Version: .*$", f"Version: {version}", metadata, count=1).encode()
    files |= {f"{info}/entry_points.txt": entry_points.encode(), f"{info}/WHEEL": _WHEEL}
    files[f"{info}/RECORD"] = _record(files) + f"{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return f"guzzle_magic-{version}-py3-none-any.whl", content.getvalue()


def _files_of(package: str) -> dict[str, bytes]:
    spec = find_spec(package)
    assert spec and spec.origin
    folder = Path(spec.origin).parent
    paths = {path.relative_to(folder.parent).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not re.search(r"/(__pycache__|\.)", name)}


def _record(files: dict[str, bytes]) -> bytes:
    def digest(data: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

    return "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items()).encode()
