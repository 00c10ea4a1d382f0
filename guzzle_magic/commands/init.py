"""Making or opening a home, and making its repository and its schemas for editors."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.config.home import POINTER, Folder, Home
from guzzle_magic.config.model import ignored
from guzzle_magic.display.results import Message, Result
from guzzle_magic.errors import UsageError
from guzzle_magic.runtime.session import Session

STARTER_FILES = {
    f"{Folder.PHYSICAL_ENDPOINT.value}/inbox.yml": "technology: file\npath: data/inbox\n",
    f"{Folder.PHYSICAL_ENDPOINT.value}/lake.yml": "technology: delta\npath: data/lake\ndatabase: main\n",
    ".gitignore": ".guzzle/\ndata/\n",
}
SCHEMAS = ".schemas"
EDITOR_SETTINGS = ".vscode/settings.json"


class InitHomeArguments(Arguments):
    positional = ("dir",)

    dir: str | None = Field(None, description="By default, the current folder.")


@command(InitHomeArguments)
def init_home(session: Session, arguments: InitHomeArguments) -> Result:
    """Make an empty home, with an inbox for files and a lake for tables."""
    home = Home.new(arguments.dir or session.home_path or ".")
    if (home.root / "conf").exists():
        return Message(f"{home.root} is already a home. Nothing was changed.")
    try:
        for folder in (Folder.JOB.value, "data/inbox"):
            (home.root / folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"The folder cannot be made: {error.strerror}.", where=str(home.root)) from error
    for name, text in STARTER_FILES.items():
        if not (home.root / name).exists():
            home.write(home.root / name, text)
    return Message(f"Made a home in {home.root}. Put files in data/inbox and jobs in {Folder.JOB.value}.")


class OpenHomeArguments(Arguments):
    positional = ("dir",)

    dir: str = Field(description="The home.")


@command(OpenHomeArguments)
def open_home(session: Session, arguments: OpenHomeArguments) -> Result:
    """Use a home from the current folder and below, from now on."""
    home, here = Home.find(arguments.dir), Path.cwd().resolve()
    if home.root == here:
        return Message("This folder is that home already.")
    if (here / "conf").is_dir():
        raise UsageError("This folder is a home itself.", where=str(here), cure="For another, pass --home DIR.")
    named = home.root.relative_to(here) if home.root.is_relative_to(here) else home.root
    home.write(here / POINTER, f"{named.as_posix()}\n")
    return Message(f"From {here}, commands now use the home {home.root}. The file {POINTER} says so.")


@command(Arguments)
def init_editor(session: Session, arguments: Arguments) -> Result:
    """Write JSON Schemas of the home's files, plugins included, so that an editor completes and checks them."""
    from guzzle_magic.authoring.editing.json_schema import json_schema
    from guzzle_magic.authoring.editing.kinds import KINDS

    home, patterns = session.home, {}
    for kind in KINDS.values():
        home.write(home.root / SCHEMAS / f"{kind.name}.json", json.dumps(json_schema(kind), indent=1) + "\n")
        patterns[f"./{SCHEMAS}/{kind.name}.json"] = kind.patterns
    settings, path = json.dumps({"yaml.schemas": patterns}, indent=2) + "\n", home.root / EDITOR_SETTINGS
    if not path.exists():
        home.write(path, settings)
    if all(schema.encode() in path.read_bytes() for schema in patterns):
        return Message(f"Wrote {len(patterns)} schemas to {SCHEMAS}. {EDITOR_SETTINGS} maps the home's files to them.")
    # The file may hold comments, which rewriting it would lose.
    return Message(f"Wrote {len(patterns)} schemas to {SCHEMAS}. Add this to your {EDITOR_SETTINGS}:", settings)


class InitRepositoryArguments(Arguments):
    positional = ("generate",)

    generate: Literal["generate"] | None = Field(None, description="Print the SQL instead of running it.")
    environment: str | None = ignored(None, "environments share the repository.")


@command(InitRepositoryArguments, role="admin")
def init_repository(session: Session, arguments: InitRepositoryArguments) -> Result:
    """Create or upgrade the repository. It never drops history."""
    from guzzle_magic.repository.opening import creation_script

    if arguments.generate:
        return Message("-- Creates the repository's tables.", creation_script(session.home))
    return Message(f"The repository at {session.repository.location} is ready.")
