"""Listing, showing and saving the home's files, as the forms do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import Field

from guzzle_magic.authoring.editing.kinds import KINDS, KindName, RenamedKind
from guzzle_magic.authoring.editing.saving import Mistake, revision_of, save_file, with_draft
from guzzle_magic.authoring.editing.written_secrets import HomeSecrets
from guzzle_magic.commands.base import Arguments, WithParameters, command
from guzzle_magic.config.code_files import CODE_SUFFIXES
from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.model import Model
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.display.blocks import Block, Code, Grid, Heading, Paragraph
from guzzle_magic.display.results import Listing, Result
from guzzle_magic.errors import GuzzleError, counted
from guzzle_magic.plugins.registry import technology_of
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.authoring.editing.known_names import KnownNames


class KindArguments(Arguments):
    positional = ("kind",)

    kind: KindName = Field(description="The kind of file.")
    technology: str | None = Field(None, description="Only the endpoints of this technology, such as delta.")


@command(KindArguments, role="reader")
def list_files(session: Session, arguments: KindArguments) -> Result:
    """List the home's files of one kind."""
    home, kind = session.home, KINDS[arguments.kind]

    def has_technology(name: str) -> bool:
        with suppress(GuzzleError):  # `validate` says what is wrong with it.
            return technology_of(home.read(kind.path(home, name))) == str(arguments.technology).lower()
        return False

    names = filter(has_technology, kind.names(home)) if arguments.technology else kind.names(home)
    return Listing([{"name": name} for name in names], f"There is no {kind.noun} yet.")


class KeysArguments(Arguments):
    positional = ("kind",)

    kind: KindName = Field(description="The kind of file.")
    values: str = Field("", description="YAML that chooses among the kind's types, such as `technology: rest`.")


@dataclass(frozen=True, repr=False, kw_only=True)
class FileKeys(Listing):
    """The attributes are what a form needs to draw an editor."""

    noun: str
    file: str
    """Set where a home has just one file of the kind."""
    can_be_renamed: bool
    model: type[Model]
    secret_parameters: Callable[[], Collection[str]]
    """Finds the parameters that other files use as secrets. It reads those files."""


@command(KeysArguments)
def keys(session: Session, arguments: KeysArguments) -> Result:
    """List the top-level keys that a kind of file takes."""
    home, kind, values = session.home, KINDS[arguments.kind], parse_document(arguments.values, "values")
    model = kind.model_for(home, values)
    return FileKeys(
        [{"key": field.alias or name, "description": field.description} for name, field in model.model_fields.items()],
        noun=kind.noun,
        file=kind.file,
        can_be_renamed=kind.name in get_args(RenamedKind),
        model=model,
        secret_parameters=lambda: HomeSecrets(home).search_for(kind, values).parameters,
    )


class FileArguments(Arguments):
    positional = ("kind", "name")

    kind: KindName = Field(description="The kind of file.")
    name: str = Field("", description="Its name. A kind that has one file, such as `settings`, needs none.")


@dataclass(frozen=True, repr=False)
class ShownFile(Result):
    file: str
    revision: str
    values: dict[str, Any]
    code: str | None = None
    """The whole text of a SQL or Python job, which has no `values`."""

    def blocks(self) -> Iterable[Block]:
        return [Heading(self.file, detail=f"revision {self.revision}"), Code(self.code or as_yaml(self.values))]


@command(FileArguments)
def show(session: Session, arguments: FileArguments) -> Result:
    """Show a file's values and revision, with any password in it hidden."""
    home, kind = session.home, KINDS[arguments.kind]
    path = kind.path(home, arguments.name, must_exist=not kind.file)
    # The revision is taken first: if the file changes in between, a save is refused.
    revision = revision_of(path)
    if path.suffix in CODE_SUFFIXES:
        return ShownFile(home.relative(path), revision, {}, HomeSecrets(home).hidden_code(path)[1])
    return ShownFile(home.relative(path), revision, HomeSecrets(home).hidden(kind, path).values)


@dataclass(frozen=True, repr=False)
class Saving(Result):
    name: str
    file: str
    mistakes: Sequence[Mistake]
    revision: str | None = None
    """None if nothing was written."""
    questions: Sequence[Mistake] = ()
    """Warnings about missing settings that a later run may need. They do not prevent saving."""

    @property
    def failure(self) -> str | None:
        lines = [f"{m.key}: {m.message}" if m.key else m.message for m in self.mistakes]
        return "\n".join([f"{self.file} was not saved:", *lines]) if lines else None

    @property
    def exit_status(self) -> int:
        return 2 if self.mistakes else 0

    def blocks(self) -> Iterable[Block]:
        if self.mistakes:
            yield Heading(f"Not saved: {counted(len(self.mistakes), 'mistake')}", "FAILED", self.file)
            yield Grid.of([asdict(mistake) for mistake in self.mistakes])
        else:
            yield Heading("Saved" if self.revision else "No mistakes", "SUCCESS", self.file)
        if not self.mistakes and not self.revision:
            yield Paragraph("Nothing was written.")
        yield from (Paragraph(f"{question.key}: {question.message}") for question in self.questions)


class SaveArguments(FileArguments):
    cell = "text"

    text: str = Field(
        description="All the file's values as YAML, or a .sql or .py job's text: the body of a %%guzzle cell."
    )
    revision: str | None = Field(None, description="Refuse if the file is not at this revision, or, for `new`, exists.")
    check: bool = Field(False, description="Only look for mistakes.")


@command(SaveArguments)
def save(session: Session, arguments: SaveArguments) -> Result:
    """Check values and save them in a file, keeping its comments and order."""
    home, kind = session.home, KINDS[arguments.kind]
    file = home.relative(kind.path(home, arguments.name))
    mistakes, questions, revision = save_file(
        home, kind, arguments.name, arguments.text, arguments.revision, only_checks=arguments.check
    )
    return Saving(kind.plain_name(home, arguments.name), file, mistakes, revision, questions)


class ParametersArguments(WithParameters):
    positional = ("kind", "name", "text")
    cell = "text"

    kind: Literal["job", "job_group", "stage"] = Field(description="What will run.")
    name: str = Field(description="Its name. Stages have commas between them, and take their context as key=value.")
    text: str | None = Field(None, description="A job's or group's unsaved text: the body of a %%guzzle cell.")


@command(ParametersArguments, role="reader")
def parameters(session: Session, arguments: ParametersArguments) -> Result:
    """List the parameters that a run refers to, with the values that the environment gives them."""
    from guzzle_magic.authoring.editing.needed_parameters import needed_parameters

    name, given = arguments.name, {**session.defaults, **arguments.parameters}
    if arguments.text is not None and arguments.kind != "stage":
        name = KINDS[arguments.kind].plain_name(session.home, name)
        session = with_draft(session, arguments.kind, arguments.name, arguments.text)
    found = needed_parameters(session.home, arguments.kind, name, given)
    return Listing([asdict(parameter) for parameter in found], "It refers to no parameter.")


class NamesArguments(WithParameters):
    positional = ("endpoint", "code")
    cell = "code"

    endpoint: str | None = Field(None, description="The endpoint. Without one, the home's folders are listed.")
    code: str = Field("", description="A table, a query or Python: the columns of the tables in it are listed too.")
    endings: str = Field("", description="List the working folder's paths instead: those that end in .csv,.xlsx or /.")


@dataclass(frozen=True, repr=False)
class ShownNames(Result):
    known: KnownNames

    def to_json(self) -> dict[str, Any]:
        return asdict(self.known)

    def blocks(self) -> Iterable[Block]:
        return [Code(as_yaml({key: names for key, names in self.to_json().items() if names}))]


@command(NamesArguments)
def names(session: Session, arguments: NamesArguments) -> Result:
    """List the files, tables and columns that an editor offers. Unlike `browse`, it connects to nothing."""
    from guzzle_magic.authoring.editing.known_names import known_folders, known_names, known_paths
    from guzzle_magic.orchestration.offline_home import Inspector

    if arguments.endings:
        return ShownNames(known_paths(arguments.endings.lower().split(",")))
    if arguments.endpoint is None:
        return ShownNames(known_folders(session.home.root))
    with Inspector.open(session.home, {**session.defaults, **arguments.parameters}) as inspector:
        return ShownNames(known_names(inspector, arguments.endpoint, arguments.code))
