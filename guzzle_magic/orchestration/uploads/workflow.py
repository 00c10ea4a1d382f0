"""An upload's steps: add and check, review, load."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from guzzle_magic.config.documents import FilePosition, Section
from guzzle_magic.config.home import Home, is_plain_name
from guzzle_magic.config.parameters import Layer, job_layer
from guzzle_magic.config.secret_fields import secrets_in
from guzzle_magic.config.validation import validate
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.jobs.ingestion.job import IngestionJob
from guzzle_magic.orchestration.job_runner import JobRunner
from guzzle_magic.orchestration.uploads.corrections import ADDS, UploadIntent, parameters_for
from guzzle_magic.orchestration.uploads.template import ENDPOINT, job_for_upload, read_template
from guzzle_magic.repository.records import COUNTS, new_id, utc_now
from guzzle_magic.repository.uploads import Upload, UploadStatus, UploadStore
from guzzle_magic.runtime.execution_context import ExecutionContext, supervised
from guzzle_magic.runtime.results import RunResult, stored_artifacts
from guzzle_magic.runtime.session import Session


def add(
    session: Session, template_name: str, source: Path, name: str, parameters: Mapping[str, str], answer: UploadIntent
) -> Upload:
    """Keeps a copy of the file, and previews the job on it. A file that fails is recorded, and not kept."""
    template, parameters = read_template(session.home, template_name), {**session.defaults, **parameters}
    if not is_plain_name(name) or not name.isprintable():
        raise UsageError(f"'{name}' cannot be the file's name.", cure="Give a plain one, such as budget.csv.")
    if secrets_in(parameters):
        raise UsageError("An upload's parameters are stored.", cure="Put secrets in the environment.")
    with _file_errors(source.name):
        template.require_size(size := source.stat().st_size)
    upload = Upload(
        *(new_id(), template_name, template.job, session.scope(parameters).environment_name, name, size, ""),
        *(parameters, session.caller.name, utc_now()),
        status=UploadStatus.PENDING if template.approval else UploadStatus.READY,
    )
    kept, is_kept = _stored_file(session.home, upload), False
    try:
        with _file_errors(source.name):
            kept.parent.mkdir(parents=True)
            shutil.copyfile(source, kept)
        upload = replace(upload, sha256=_sha256(kept))
        with session.repository.lock(f"uploads of {upload.sha256}", lambda: None):
            names = session.home.settings.former_names.all_of("job", upload.job)[::-1]
            find_earlier = partial(_uploads(session).find, environment=upload.environment)
            earlier = [found for name in dict.fromkeys(names) for found in find_earlier(job=name)]
            parameters = parameters_for(upload, answer, _job_of(session, upload), earlier)
            upload = replace(upload, parameters=parameters, preview={ADDS: True} if answer.adds else {})
            _uploads(session).save(upload := _checked(session, upload))
        is_kept = upload.status is not UploadStatus.REFUSED
    finally:
        if not is_kept:
            shutil.rmtree(kept.parent, ignore_errors=True)
    return upload


def approve(session: Session, upload_id: int, note: str) -> Upload:
    with _locked(session, upload_id) as upload:
        if upload.state is not UploadStatus.PENDING:
            raise UsageError(f"Upload {upload_id} is {upload.state}, so it waits for no approval.")
        if upload.is_by(session.caller.name):
            raise UsageError(f"{upload.uploaded_by} uploaded this file.", cure="Ask someone else to approve it.")
        return _reviewed(session, upload, UploadStatus.READY, note)


def reject(session: Session, upload_id: int, note: str) -> Upload:
    with _locked(session, upload_id) as upload:
        if upload.state in (UploadStatus.REFUSED, UploadStatus.REJECTED, UploadStatus.LOADED):
            raise UsageError(f"Upload {upload_id} is already {upload.state}.")
        return _reviewed(session, upload, UploadStatus.REJECTED, note)


def load(session: Session, upload_id: int) -> RunResult:
    with _locked(session, upload_id) as upload:
        require_loadable(upload)
        if _sha256(_stored_file(session.home, upload)) != upload.sha256:
            raise GuzzleError("The stored file is not the one that was checked.", cure="Upload it again.")
        if (job := read_template(session.home, upload.template).job) != upload.job:
            raise GuzzleError(f"The file was checked for {upload.job}, and its template now names {job}.")
        return _run(session, upload, is_preview=False)


def require_loadable(upload: Upload) -> None:
    if upload.state is UploadStatus.PENDING:
        raise UsageError(
            f"Upload {upload.upload_id} is not approved yet.",
            cure=f"Someone other than {upload.uploaded_by} must run `upload approve {upload.upload_id}`.",
        )
    if upload.status is not UploadStatus.READY or upload.state is UploadStatus.LOADED:
        raise UsageError(f"Upload {upload.upload_id} is {upload.state}, so it cannot be loaded.")


def find(session: Session, upload_id: int) -> Upload:
    for upload in _uploads(session).find(upload_id=upload_id):
        return upload
    raise UsageError(f"There is no upload {upload_id}.", cure="`uploads` lists the latest.")


def _uploads(session: Session) -> UploadStore:
    return session.repository.part(UploadStore)


@contextmanager
def _locked(session: Session, upload_id: int) -> Iterator[Upload]:
    def refuse_if_loading() -> None:
        if (upload := find(session, upload_id)).state is UploadStatus.LOADING:
            raise UsageError(f"Upload {upload_id} is loading, as run {upload.run and upload.run.job_instance_id}.")

    with session.repository.lock(find(session, upload_id).work_key, refuse_if_loading):
        yield find(session, upload_id)


def _reviewed(session: Session, upload: Upload, status: UploadStatus, note: str) -> Upload:
    upload = replace(upload, status=status, message=note, reviewed_by=session.caller.name, reviewed=utc_now())
    _uploads(session).save(upload)
    return upload


def _job_of(session: Session, upload: Upload) -> IngestionJob:
    template = read_template(session.home, upload.template)
    layers = job_layer(upload.job, upload.upload_id), Layer("the template", template.parameters)
    document = job_for_upload(session.home, template, upload.file)
    reading = replace(session.scope(upload.parameters, *layers).reading, check_endpoint=None, dialect_of=None)
    return validate(IngestionJob, document, reading)


def _checked(session: Session, upload: Upload) -> Upload:
    result = _run(session, upload, is_preview=True)
    preview = {**upload.preview, **{count: getattr(result.run, count) for count in COUNTS}}
    preview |= {"message": result.run.message, "exhibits": stored_artifacts(result.artifacts)}
    if result.failure and result.cure:  # It speaks of the job's settings, which the uploader cannot change.
        preview |= {"message": result.run.message.replace(result.cure, "").strip(), "cure": result.cure}
    return replace(upload, preview=preview, status=UploadStatus.REFUSED if result.failure else upload.status)


def _run(session: Session, upload: Upload, *, is_preview: bool) -> RunResult:
    """Runs the job. Uploads of one name are copied to the same path, so that `on_changed_file` applies to them."""
    home, template = session.home, read_template(session.home, upload.template)
    document = job_for_upload(home, template, upload.file)
    if upload.preview.get(ADDS):
        document["source"].put("on_changed_file", "append", document["source"].place)
    path = home.state_folder / "uploads" / "templates" / upload.template / upload.file
    endpoint = Section(FilePosition(ENDPOINT))
    for key, value in {"technology": "file", "path": str(path.parent)}.items():
        endpoint.put(key, value, endpoint.place)

    def work(execution: ExecutionContext) -> RunResult:
        execution = replace(
            execution.with_layers(Layer("the template", template.parameters)), endpoints={ENDPOINT: endpoint}
        )
        return JobRunner(execution, template.job, document, stage_key=upload.work_key).run()

    with session.repository.lock(f"upload path {upload.template}/{upload.file.casefold()}", lambda: None):
        try:
            with _file_errors(upload.file):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(_stored_file(home, upload), path)
            return supervised(replace(session, defaults={}), upload.parameters, work, is_preview=is_preview)
        finally:
            path.unlink(missing_ok=True)


def _stored_file(home: Home, upload: Upload) -> Path:
    return home.state_folder / "uploads" / str(upload.upload_id) / upload.file


def _sha256(path: Path) -> str:
    with _file_errors(path.name), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _file_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GuzzleError(f"The file cannot be read or stored: {error.strerror}.", where=name) from error
