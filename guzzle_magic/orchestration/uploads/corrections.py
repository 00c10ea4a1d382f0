"""Asks whether an upload adds rows or replaces an earlier upload, where a wrong guess would double rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guzzle_magic.errors import UsageError, counted
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.jobs.ingestion.replaced_rows import REPLACES_RUN
from guzzle_magic.next_steps import NextStep
from guzzle_magic.repository.uploads import Upload, UploadStatus

ADDS = "adds"
"""The key in an upload's preview that records `--adds`."""
_LOAD_AGAIN = {"guzzle.ingestion.load_type": "F"}


@dataclass(frozen=True)
class UploadIntent:
    """What the uploader has said about the file."""

    again: bool = False
    adds: bool = False
    replaces: int | None = None


def parameters_for(
    upload: Upload, answer: UploadIntent, job: IngestionJob, earlier: Sequence[Upload]
) -> dict[str, str]:
    """The upload's parameters, plus those that pass `answer` to the job. `earlier` is newest first."""
    parameters = {name: value for name, value in upload.parameters.items() if name != REPLACES_RUN}
    alike = [
        one
        for one in earlier
        if (one.template, _user_parameters(one.parameters)) == (upload.template, _user_parameters(parameters))
    ]
    if answer.replaces is not None:
        return parameters | {REPLACES_RUN: _run_to_replace(answer, upload, job, earlier)}
    if not answer.again:
        _refuse_repeat(upload, alike)
    if not (answer.again or answer.adds) and job.target.only_adds:
        _ask(upload, job, alike, earlier)
    # The same file with other parameters gives other rows, so it is loaded again.
    is_repeat = answer.again or any(one.sha256 == upload.sha256 for one in _loaded(earlier))
    return parameters | (_LOAD_AGAIN if is_repeat and job.target.only_adds else {})


def _refuse_repeat(upload: Upload, alike: Sequence[Upload]) -> None:
    """Refuses a duplicate of an upload that is still waiting. The job itself only knows loaded files."""
    for earlier in alike:
        if earlier.sha256 == upload.sha256 and earlier.status in (UploadStatus.PENDING, UploadStatus.READY):
            raise UsageError(
                f"{earlier.uploaded_by} has already uploaded these very bytes, as {earlier.file}."
                f" That upload, {earlier.upload_id}, is {earlier.state}.",
                cure="Upload it again only if its rows should be loaded once more.",
            ).offering(NextStep.adding("Upload it again", "--again"))


def _ask(upload: Upload, job: IngestionJob, alike: Sequence[Upload], earlier: Sequence[Upload]) -> None:
    """Raises the question if an earlier upload has the same name, or had rejects that this file may correct."""
    setting, answered = job.source.on_changed_file, set()
    for one in _loaded(earlier):
        has_same_name = (one.template, one.file) == (upload.template, upload.file)
        rejected = one.run.rows_rejected if one.run and one in alike and one.uploaded_by not in answered else 0
        if has_same_name and setting in ("grow", "replace"):
            return
        if rejected or (has_same_name and setting is None and one.sha256 != upload.sha256):
            why = f"had {counted(rejected, 'row')} rejected" if rejected else "has the same name"
            raise UsageError(
                f"Upload {one.upload_id} ({one.file}) is loaded, and {why}. Does this file add to it, or replace it?",
            ).offering(
                NextStep.adding("Add its rows", "--adds"),
                NextStep.adding("Replace that upload", f"replaces={one.upload_id}"),
            )
        if one.preview.get(ADDS):
            answered.add(one.uploaded_by)


def _run_to_replace(answer: UploadIntent, upload: Upload, job: IngestionJob, earlier: Sequence[Upload]) -> str:
    if answer.adds or answer.again:
        raise UsageError("A file either adds rows or replaces an upload.", cure="Give only one of them.")
    if not job.target.only_adds:
        raise UsageError(f"{upload.job} does not only add rows, so any upload replaces.", cure="Leave out `replaces`.")
    for one in _loaded(earlier):
        if one.upload_id == answer.replaces and one.template == upload.template and one.run:
            return str(one.run.job_instance_id)
    what = f"Upload {answer.replaces} is not among the loaded uploads of {upload.template}."
    raise UsageError(what, cure="`uploads` lists them.")


def _loaded(uploads: Sequence[Upload]) -> list[Upload]:
    """The loaded uploads that no later upload has replaced."""
    loaded = [one for one in uploads if one.state is UploadStatus.LOADED]
    replaced = {one.parameters.get(REPLACES_RUN) for one in loaded}
    return [one for one in loaded if one.run and str(one.run.job_instance_id) not in replaced]


def _user_parameters(parameters: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in parameters.items() if k != "environment" and not k.startswith("guzzle.")}
