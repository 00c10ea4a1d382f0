"""Writes the reference pages from the commands' and files' own models. `make docs` runs it."""

import inspect
from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin

from guzzle_magic.authoring.editing.kinds import KINDS
from guzzle_magic.commands.parser import usage
from guzzle_magic.config.model import Model, nested_types
from guzzle_magic.plugins.formats import Format
from guzzle_magic.plugins.registry import COMMANDS, DATASTORES, FORMATS, JOB_TYPES

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `make docs`. -->"


def built_in(kind):
    points = kind.entry_points().items()
    return {name: kind.load(name) for name, point in points if point.dist.name == "guzzle-magic"}


def commands_page():
    intro = "Each works after `guzzle` and after `%guzzle`, with `--home DIR`, `--json` and `--debug`."
    lines = [NOTICE, "# Commands", "", intro]
    for name, command in built_in(COMMANDS).items():
        lines += ["", f"## {name}", "", command.summary, ""]
        if command.parser:
            lines.append(f"`guzzle {name} --help` lists its flags.")
            continue
        lines.append(f"    {usage(name, command.arguments)}")
        described = {key: f.description for key, f in command.arguments.model_fields.items() if f.description}
        lines += [""] * bool(described) + [f"- `{key}`: {text}" for key, text in described.items()]
    return "\n".join(lines) + "\n"


def files_page():
    lines = [NOTICE, "# Files", "", "Every key of every file. `[]` marks a list, and bold a required key."]
    lines[-1] += " [`guzzle init editor`](home.md#editors) teaches them to your editor."
    sections = {
        **{f"Job: {name}": model for name, model in built_in(JOB_TYPES).items()},
        "format_properties of every format": Format,
        **{f"Format: {name}": model for name, model in built_in(FORMATS).items()},
        **{f"Endpoint: {name}": model for name, model in built_in(DATASTORES).items()},
        **{f"`{kind.patterns[0]}`": kind.base_model for kind in KINDS.values() if kind.name not in ("job", "endpoint")},
    }
    shown = {}
    for title, model in sections.items():
        inherited = Format.model_fields if title.startswith("Format") else ["version"]
        rows = list(key_rows(model, "", title, shown, inherited))
        lines += ["", f"## {title}", "", *([inspect.cleandoc(model.__doc__), ""] if model.__doc__ else [])]
        lines += ["| Key | Default | Meaning |", "|---|---|---|", *rows] if rows else []
    return "\n".join(lines) + "\n"


def key_rows(model, prefix, title, shown, inherited=()):
    for name, field in model.model_fields.items():
        if name in inherited:
            continue
        parts = list(nested_types(field.annotation))
        section = next((p for p in parts if inspect.isclass(p) and issubclass(p, Model) and p is not Format), None)
        key = f"{prefix}{field.alias or name}{'[]' if any(get_origin(p) is tuple for p in parts) else ''}"
        meaning = " ".join(filter(None, [field.description, choices(parts)])).replace("|", "\\|")
        if section in shown:
            meaning = f"{meaning} Keys as in {shown[section]}.".strip()
        has_default = not field.is_required() and isinstance(field.default, str | int | float) and field.default != ""
        default = f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"
        if meaning or section is None:
            yield f"| {f'**`{key}`**' if field.is_required() else f'`{key}`'} | {default * has_default} | {meaning} |"
        if section and section not in shown:
            shown[section] = f'`{key}` of "{title}"'
            is_map = any(get_origin(part) is dict for part in parts)
            yield from key_rows(section, f"{key}.{'NAME.' * is_map}", title, shown)


def choices(parts):
    values = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
    values += [member.value for part in parts if inspect.isclass(part) and issubclass(part, Enum) for member in part]
    return f"One of {', '.join(f'`{value}`' for value in values)}." if values else ""


PAGES = {DOCS / "commands.md": commands_page, DOCS / "files.md": files_page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
