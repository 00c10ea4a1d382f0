"""What the commands on uploads return."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from guzzle_magic.config.parameters import DATE_FORMAT
from guzzle_magic.display.blocks import Block, Code, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.repository.records import COUNTS
from guzzle_magic.repository.uploads import Upload, UploadStatus
from guzzle_magic.runtime.results import restored_artifacts

_REFUSED = "Correct the file, and upload it again. If the file is right, tell whoever keeps the template."
_NEXT_STEPS = {
    UploadStatus.REFUSED: _REFUSED,
    UploadStatus.PENDING: "Nothing is loaded yet. Someone else must approve it: `upload approve {}`.",
    UploadStatus.READY: "Nothing is loaded yet. `upload load {}` loads it.",
    UploadStatus.FAILED: "`upload load {}` tries again.",
}


@dataclass(frozen=True, repr=False)
class UploadResult(Result):
    upload: Upload
    is_new: bool = False
    """True for the command that added the upload. Only that command fails if the upload is refused."""

    @property
    def upload_id(self) -> str:
        return str(self.upload.upload_id)

    @property
    def failure(self) -> str | None:
        is_refused = self.is_new and self.upload.status is UploadStatus.REFUSED
        return f"{self.upload.file} was refused. {self.upload.preview['message']}\n{_REFUSED}" if is_refused else None

    def to_json(self) -> dict[str, Any]:
        preview = dict(self.upload.preview)
        grids = (block for block in restored_artifacts(preview.pop("exhibits")) if isinstance(block, Grid))
        tables = [{"caption": grid.caption, "columns": grid.columns, "rows": grid.rows} for grid in grids]
        return upload_fields(self.upload) | {"preview": preview | {"tables": tables}}

    def blocks(self) -> Iterable[Block]:
        upload, fields = self.upload, upload_fields(self.upload)
        yield Heading(upload.file, upload.state, f"{upload.template}, upload {upload.upload_id}")
        yield Paragraph(" ".join(filter(None, self._history(fields))))
        if upload.parameters:
            yield Grid(["parameter", "value"], sorted(upload.parameters.items()))
        if upload.status is not UploadStatus.REFUSED:
            counts = {count.removeprefix("rows_"): upload.preview[count] for count in COUNTS}
            yield Heading("Its check", detail="what a load would have done at that time")
            yield Facts({name: count for name, count in counts.items() if count or name == "read"})
        grids = [block for block in restored_artifacts(upload.preview["exhibits"]) if isinstance(block, Grid)]
        if message := upload.preview["message"]:
            has_rejects = any(grid.caption == "Rejects" for grid in grids)  # The later lines only quote a few of them.
            yield Paragraph(message.partition("\n  ")[0] if has_rejects else message)
        yield from grids
        if cure := upload.preview.get("cure"):
            yield Code(cure, "For whoever keeps the template")

    def _history(self, fields: dict[str, Any]) -> Iterable[str]:
        upload = self.upload
        yield f"Uploaded by {upload.uploaded_by} at {fields['uploaded']} UTC."
        if upload.reviewed:
            verb = "Rejected" if upload.status is UploadStatus.REJECTED else "Approved"
            note = f": {upload.message.rstrip('.')}" if upload.message else ""
            yield f"{verb} by {upload.reviewed_by} at {fields['reviewed']} UTC{note}."
        if run := upload.run:
            yield f"Run {run.job_instance_id}, started by {run.started_by}, is {run.status}. {run.message}".strip()
        yield _NEXT_STEPS.get(upload.state, "").format(upload.upload_id)


@dataclass(frozen=True, repr=False)
class UploadList(Result):
    uploads: Sequence[Upload]
    caller: str = ""

    def to_json(self) -> list[dict[str, Any]]:
        return [upload_fields(upload) | {"is_own": upload.is_by(self.caller)} for upload in self.uploads]

    def blocks(self) -> Iterable[Block]:
        shown = {"upload": "upload_id", "template": "template", "file": "file", "status": "status"}
        shown |= {
            "uploaded (UTC)": "uploaded",
            "by": "uploaded_by",
            "reviewer": "reviewed_by",
            "run": "job_instance_id",
        }
        rows = [[fields[key] or "" for key in shown.values()] for fields in self.to_json()]
        yield Grid(list(shown), rows) if rows else Paragraph("No uploads found.")


def upload_fields(upload: Upload) -> dict[str, Any]:
    """The upload as JSON, without its preview, which holds rows of data."""
    run = upload.run
    return {
        "upload_id": str(upload.upload_id),
        "status": str(upload.state),
        "next_steps": list(upload.next_steps),
        **{name: getattr(upload, name) for name in ("template", "job", "environment", "file", "size", "sha256")},
        "parameters": dict(upload.parameters),
        "uploaded_by": upload.uploaded_by,
        "uploaded": upload.uploaded.strftime(DATE_FORMAT),
        "reviewed_by": upload.reviewed_by or None,
        "reviewed": upload.reviewed and upload.reviewed.strftime(DATE_FORMAT),
        "note": upload.message,
        "job_instance_id": run and str(run.job_instance_id),
        "loaded_by": run and run.started_by,
    }
