"""Finds the passwords and keys that are written out in a home's files, before they are shown, committed or uploaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from guzzle_magic.authoring.editing.kinds import KINDS, Kind
from guzzle_magic.authoring.editing.password_placeholders import MaskedValues
from guzzle_magic.config.code_files import CODE_SUFFIXES, header_of
from guzzle_magic.config.documents import MAX_NODES, read_text
from guzzle_magic.config.home import JOB_SUFFIXES, Home
from guzzle_magic.config.secret_fields import SecretSearch, Span, secrets_in
from guzzle_magic.config.secrets import is_written_out
from guzzle_magic.errors import ConfigError, GuzzleError, listing

SEARCHED_SUFFIXES = (*JOB_SUFFIXES, ".json")
IF_NO_SECRET = "If the value is no secret, write it as ${'text'}."
_KEY_AND_VALUE = re.compile(r"""([\w.-]+)["']?:[ \t]+((?:\$\{[^}]*\}|[^\s{[\0])[^\n\0]*)""")
_SETS_PARAMETERS = ("environment", "job_group", "schedule", "upload_template", "job_tests", "databricks_jobs")
_USES_SECRETS = ("endpoint", "compute", "atlas", "job", "environment")


class Unsearchable(Exception):
    """The text is not valid YAML, so nobody can tell which parts of it are secrets."""


class HomeSecrets:
    def __init__(self, home: Home) -> None:
        self._home = home

    def search_for(self, kind: Kind | None, values: Any) -> SecretSearch:
        if kind is None or not isinstance(values, dict):
            return SecretSearch()
        parameters = self.parameters if kind.name in _SETS_PARAMETERS else ()
        return SecretSearch(kind.model_for(self._home, values), parameters)

    def hidden(self, kind: Kind, path: Path) -> MaskedValues:
        values = self._home.read(path) if path.exists() else {}
        return MaskedValues(values, self.search_for(kind, values))

    def hidden_code(self, path: Path) -> tuple[MaskedValues, str]:
        """A SQL or Python job's secrets, and its text with a placeholder for each."""
        hidden, file = MaskedValues({}, SecretSearch()), self._home.relative(path)
        text = read_text(path, file) if path.exists() else ""
        try:
            return hidden, self.masking(file, text, hidden.placeholder)
        except Unsearchable as error:
            what = "Its header is not valid YAML, so it cannot be searched for passwords and is not shown."
            raise ConfigError(what, where=file, cure="Repair it in a text editor.") from error

    @cached_property
    def parameters(self) -> set[str]:
        """The parameters that some file uses as a secret."""
        names: set[str] = set()
        for kind in (KINDS[name] for name in _USES_SECRETS):
            for path in (path for pattern in kind.patterns for path in self._home.root.glob(pattern)):
                with suppress(GuzzleError, OSError):  # `validate` says what is wrong with it.
                    if kind.name != "job" or _may_hold_login(path.read_bytes()):
                        values = self._home.read(path)
                        names |= {*SecretSearch(kind.model_for(self._home, values), names).parameters_used(values)}
        return names

    def spans(self, file: str, text: str) -> list[Span]:
        """Where secrets are written out in the text of a file, which is named from the home."""
        if not file.endswith(CODE_SUFFIXES):
            return self._in_yaml(file, text)
        try:
            header, _ = header_of(text, file)
        except ConfigError as error:
            raise Unsearchable from error
        in_urls = (found.span() for secret in secrets_in([text]) for found in re.finditer(re.escape(secret), text))
        return sorted({*self._in_yaml(file, header), *in_urls})

    def _in_yaml(self, file: str, text: str) -> list[Span]:
        kind = next((kind for kind in KINDS.values() if kind.holds(file)), None)
        scalars: list[_Scalar] = []
        try:
            documents = [_values_of(node, scalars) for node in yaml.compose_all(text, Loader=yaml.BaseLoader)]
        except (yaml.YAMLError, RecursionError) as error:
            raise Unsearchable from error
        found = (pair for values in documents for pair in self.search_for(kind, values).texts(values))
        in_values = [_span_of(secret, scalar, text) for scalar, secret in found if is_written_out(secret)]
        return sorted({*in_values, *_in_comments(text, scalars)})

    def masking(self, file: str, text: str, mask: Callable[[str], str]) -> str:
        """The text with each line of each secret replaced."""
        parts, position = [], 0
        for start, end in self.spans(file, text):
            start = max(start, position)
            parts += [text[position:start], re.sub(r"\S.*", lambda line: mask(line[0]), text[start:end])]
            position = max(end, position)
        return "".join(parts) + text[position:]

    def refuse(self, texts: Iterable[tuple[str, str]], outcome: str, reference: str) -> None:
        """Raises if any of these files, each given by name and text, has a secret written out."""
        places = []
        for file, text in texts:
            try:
                lines = [text.count("\n", 0, start) + 1 for start, _ in self.spans(file, text)]
            except Unsearchable as error:
                what = f"{outcome}, because {file} is not valid YAML and cannot be searched for passwords."
                raise ConfigError(what, cure="Repair it first.") from error
            places += [f"{file}:{line}" for line in dict.fromkeys(lines)]
        if places:
            raise ConfigError(
                f"{outcome}, because a password or key is written out in {listing(places)}.",
                cure=f"Write {reference} in its place. {IF_NO_SECRET}",
            )


def searched_files(home: Home) -> Iterator[tuple[str, str]]:
    """The name and text of each YAML and JSON file in conf/, except hidden files."""
    for path in sorted((home.root / "conf").rglob("*")):
        if path.suffix in SEARCHED_SUFFIXES and path.is_file() and "/." not in (name := home.relative(path)):
            yield name, path.read_text("utf-8", "replace")


def _may_hold_login(job: bytes) -> bool:
    """A quick test that spares parsing most jobs. Only jobs that call a service or open a workbook have secrets."""
    return b"${" in job and any(key in job for key in (b"uri", b"password", b"headers", b"://"))


class _Scalar(str):
    """A YAML value that knows where it stands in its file."""

    span: Span


def _values_of(node: yaml.Node, scalars: list[_Scalar]) -> Any:
    if len(scalars) > MAX_NODES:
        raise Unsearchable
    if isinstance(node, yaml.SequenceNode):
        return [_values_of(item, scalars) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        values: dict[str, Any] = {}
        for key, item in node.value:
            name, value = str(key.value), _values_of(item, scalars)
            if name == "<<" and isinstance(value, dict):
                values = value | values
            else:
                values[name] = [values[name], value] if name in values else value
        return values
    is_null = not getattr(node, "style", None) and node.value in ("~", "null")
    scalars.append(scalar := _Scalar("" if is_null else node.value))
    scalar.span = (node.start_mark.index, node.end_mark.index)
    return scalar


def _span_of(secret: str, scalar: Any, text: str) -> Span:
    """Where the secret is in the text. The whole scalar if quoting, escapes or folding disguise it."""
    start, end = scalar.span
    place = text.find(secret, start, end)
    return (place, place + len(secret)) if text.count(secret, start, end) == 1 else (start, end)


def _in_comments(text: str, scalars: Iterable[_Scalar]) -> Iterator[Span]:
    rest = list(text)
    for start, end in (scalar.span for scalar in scalars):
        rest[start:end] = "\0" * (end - start)
    for comment in re.finditer(r"#[^\n]*", remainder := "".join(rest)):
        line_start = remainder.rfind("\n", 0, comment.start()) + 1
        pairs = _KEY_AND_VALUE.finditer(remainder, line_start, comment.end())
        for secret in secrets_in([comment[0], *({pair[1]: pair[2].strip()} for pair in pairs)]):
            start = remainder.rindex(secret, line_start, comment.end())
            yield start, start + len(secret)
