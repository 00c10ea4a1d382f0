"""Uploading a file, reviewing it and loading it."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field

from guzzle_magic.commands.base import Arguments, RunOutline, WithParameters, command
from guzzle_magic.commands.listings import Id, InEnvironment
from guzzle_magic.config.home import Folder
from guzzle_magic.display.results import Listing, Result
from guzzle_magic.errors import GuzzleError
from guzzle_magic.runtime.session import Forbidden, Role, Session


@command(Arguments, role="reader")
def templates(session: Session, arguments: Arguments) -> Result:
    """List the upload templates, with the format and the columns that each expects."""
    from guzzle_magic.orchestration.uploads.template import expected_file, read_template

    def describe(name: str) -> dict[str, object]:
        shown = ("job", "approval", "max_megabytes", "description")
        try:
            template = read_template(session.home, name)
        except GuzzleError as error:
            return {"name": name, **dict.fromkeys((*shown, "format", "columns")), "description": str(error)}
        return {"name": name, **{key: getattr(template, key) for key in shown}, **expected_file(session.home, template)}

    names = session.home.files(Folder.UPLOAD_TEMPLATE)
    return Listing([describe(name) for name in names], f"No upload templates yet in {Folder.UPLOAD_TEMPLATE.value}.")


class AddArguments(WithParameters):
    positional = ("template", "file")

    template: str = Field(description="The upload template.")
    file: str = Field(description="The file's path.")
    file_name: str | None = Field(None, description="The name to know it by, if not its own.")
    again: bool = Field(False, description="Accept a file whose content has been uploaded before.")
    adds: bool = Field(False, description="Its rows are new, and correct no earlier upload.")
    replaces: Id | None = Field(None, description="The loaded upload whose rows this file takes the place of.")


@command(AddArguments)
def add(session: Session, arguments: AddArguments) -> Result:
    """Upload a file: keep it, check it and preview it. Loads nothing."""
    from guzzle_magic.orchestration.uploads import workflow
    from guzzle_magic.orchestration.uploads.corrections import UploadIntent
    from guzzle_magic.orchestration.uploads.results import UploadResult

    path = Path(arguments.file).expanduser()
    name = arguments.file_name or path.name
    answer = UploadIntent(arguments.again, arguments.adds, arguments.replaces)
    upload = workflow.add(session, arguments.template, path, name, arguments.parameters, answer)
    return UploadResult(upload, is_new=True)


class UploadsArguments(InEnvironment):
    template: str | None = None
    limit: int = Field(20, ge=1, le=10_000)


@command(UploadsArguments, role="reader")
def uploads(session: Session, arguments: UploadsArguments) -> Result:
    """List the latest uploads, with who uploaded, reviewed and loaded each."""
    from guzzle_magic.orchestration.uploads.results import UploadList
    from guzzle_magic.repository.uploads import UploadStore

    environment = arguments.environment or session.defaults.get("environment")
    store = session.history.part(UploadStore)
    found = store.find(arguments.limit, template=arguments.template, environment=environment)
    return UploadList(found, session.caller.name)


class UploadArguments(Arguments):
    positional = ("id",)

    id: Id = Field(description="The upload.")


class ReviewArguments(UploadArguments):
    note: str = Field("", max_length=2000, description="Kept with the upload.")


@command(UploadArguments, role="operator")
def show(session: Session, arguments: UploadArguments) -> Result:
    """Show an upload's history and the preview that its check made."""
    from guzzle_magic.orchestration.uploads import workflow
    from guzzle_magic.orchestration.uploads.results import UploadResult

    _require_own_or_reviewer(session, arguments.id)
    return UploadResult(workflow.find(session, arguments.id))


@command(ReviewArguments, role="contributor")
def approve(session: Session, arguments: ReviewArguments) -> Result:
    """Approve someone else's upload, so that it can be loaded."""
    from guzzle_magic.orchestration.uploads import workflow
    from guzzle_magic.orchestration.uploads.results import UploadResult

    return UploadResult(workflow.approve(session, arguments.id, arguments.note))


@command(ReviewArguments, role="operator")
def reject(session: Session, arguments: ReviewArguments) -> Result:
    """Reject an upload, or withdraw your own, so that it is never loaded."""
    from guzzle_magic.orchestration.uploads import workflow
    from guzzle_magic.orchestration.uploads.results import UploadResult

    _require_own_or_reviewer(session, arguments.id)
    return UploadResult(workflow.reject(session, arguments.id, arguments.note))


def _outline_load(session: Session, arguments: UploadArguments) -> RunOutline:
    from guzzle_magic.orchestration.uploads import workflow

    workflow.require_loadable(upload := workflow.find(session, arguments.id))
    return RunOutline(upload.job, "ingestion", session.scope(upload.parameters), upload.work_key)


@command(UploadArguments, role="operator", outline=_outline_load)
def load(session: Session, arguments: UploadArguments) -> Result:
    """Load an upload that has passed its check and any approval."""
    from guzzle_magic.orchestration.uploads import workflow

    return workflow.load(session, arguments.id)


def _require_own_or_reviewer(session: Session, upload_id: int) -> None:
    from guzzle_magic.orchestration.uploads import workflow

    caller = session.caller
    if not caller.has(Role.CONTRIBUTOR) and workflow.find(session, upload_id).uploaded_by != caller.name:
        raise Forbidden(f"Upload {upload_id} is someone else's, so this needs the contributor role.")
