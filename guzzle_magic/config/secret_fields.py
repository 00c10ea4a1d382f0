"""Finds the secrets among a file's values. The file's model says which keys hold one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import unquote_plus, urlsplit

from pydantic import AfterValidator, BaseModel, SecretStr

from guzzle_magic.config.secrets import concealed, expressions_in, is_written_out
from guzzle_magic.secret_masking import MASK, conceal, redact

Span = tuple[int, int]

# These are opened by clients that read a URL as urlsplit does. Any other is taken for a database's.
_WEB_SCHEMES = {"http", "https", "sc", "ftp", "s3", "s3a", "gs", "az", "abfs", "abfss", "wasb", "wasbs", "dbfs", "file"}
_URL_START = re.compile(r"(?<![\w+])(jdbc:)?([\w+]+)://|oracle:\w+:(?=[^@])")
_OPTION = re.compile(r"(^|[?&;])\s*([\w.-]+(?: \w+)?)=")
_BRACED = re.compile(r"\{(?:[^}]|\}\})*\}")


def secret_spans(text: str, is_secret_option: Callable[[str], bool]) -> list[Span]:
    """Where the passwords and tokens are inside a URL or connection string."""
    if "@" not in text and "=" not in text:  # A run's findings may hold thousands of texts.
        return []
    # Digits can stand in any part of a URL, so the parsers accept it before its references are filled in.
    plain = re.sub(r"(?<!\\)\$\{[^{}]*\}", lambda reference: "0" * len(reference[0]), text)
    spans: list[Span] = []
    for start, end in sorted([*_passwords(plain), *_options(plain, is_secret_option)]):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif start < end:
            spans.append((start, end))
    return spans


def _passwords(text: str) -> Iterator[Span]:
    for found in _URL_START.finditer(text):
        # A URL that is the whole value may have a space in its password. Inside other text, a space ends it.
        is_whole = text[: found.start()] in ("", "jdbc:")
        rest = re.split(r"\n" if is_whole else r"\s", text[found.end() :], maxsplit=1)[0]
        is_jdbc, scheme = found.groups()
        user, separator, _ = rest.partition(":" if scheme else "/")
        if separator and "@" in rest[len(user) :] and (not scheme or _has_password(scheme, rest, bool(is_jdbc))):
            yield found.end() + len(user) + 1, found.end() + _end_of_login(rest, len(user))


def _has_password(scheme: str, rest: str, is_jdbc: bool) -> bool:
    """Asks the parser that connects. A URL that it cannot read is assumed to have one."""
    try:
        if is_jdbc or scheme.lower() in _WEB_SCHEMES:
            url = urlsplit(f"//{_OPTION.split(rest)[0] if is_jdbc else rest}")
            url.port  # noqa: B018 - Raises where a `/` in the password has cut the login short.
            return url.password is not None
        from sqlalchemy import make_url

        return make_url(f"database://{rest}").password is not None
    except ValueError:
        return True


def _end_of_login(rest: str, start: int) -> int:
    """The last `@` before the options. A password with a bare `@` does not connect, but it is still a password."""
    first = rest.index("@", start)
    option = _OPTION.search(rest, first)
    return rest.rindex("@", first, option.start() if option else None)


def _options(text: str, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    for option in _OPTION.finditer(text):
        start, ending = option.end(), "&" if option[1] in ("?", "&") else ";"
        if braced := _BRACED.match(text, start):
            end = braced.end()
        else:
            end = start + len(re.split(rf"[{ending}\n]", text[start:], maxsplit=1)[0])
        value = text[start:end]
        # An option such as odbc_connect holds a whole connection string, percent-encoded.
        inner = unquote_plus(value) if "%3d" in value.lower() else ""
        if is_secret(option[2]) or any(_options(inner, is_secret)):
            yield start, end


def _conceal_value(secret: str) -> str:
    return concealed(secret) if is_written_out(secret) else secret


IS_SECRET = AfterValidator(_conceal_value)
Secret = Annotated[str, IS_SECRET]
"""A password, token or key."""


@dataclass(frozen=True)
class SecretExcept:
    """Marks a map whose names a service chooses. Each value is a secret unless its name is known to be public."""

    public: tuple[str, ...]

    def covers(self, name: str) -> bool:
        return not any(fnmatchcase(name.lower(), pattern) for pattern in self.public)


HEADERS = SecretExcept(("accept*", "content-*", "user-agent", "cache-control", "prefer", "if-*", "*version"))
STORAGE_OPTIONS = SecretExcept(
    (
        *("*region", "*endpoint", "*endpoint_url", "*account_name", "*bucket", "*container_name", "*profile"),
        *("*tenant_id", "*client_id", "*role_arn", "*path", "*file", "*timeout", "*request", "*_put", "*_provider"),
        *("*allow_*", "*use_*", "*skip_*"),
    )
)
Headers = Annotated[dict[str, str], HEADERS]
StorageOptions = Annotated[dict[str, str], STORAGE_OPTIONS]

PLACEHOLDER = re.compile(r"<hidden-(\d+)>")
"""What `config show` puts in place of a secret that is written out."""
_SECRET_WORD = (
    r"(?:password|passwd|pwd|secret|token|credentials?|authorization|(?:api|access|account|private)[._-]?key)"
)
_SECRET_KEY = re.compile(rf"(?i)(?:^|[._-]|(?<=[a-z])(?-i:(?=[A-Z]))){_SECRET_WORD}(?:$|\.|[._-]?key$)")
_SECRET_OPTION = re.compile(rf"(?i).*(?:{_SECRET_WORD}|sig|signature)")


@lru_cache(maxsize=1024)
def is_secret_key(key: str) -> bool:
    """A second line of defence, for names that no model declares: parameters, Spark settings, comments."""
    return bool(_SECRET_KEY.search(key))


@dataclass(frozen=True)
class SecretSchema:
    """Which values under one key are secrets, according to the file's model."""

    is_secret: bool = False
    model: type[BaseModel] | None = None
    item: SecretSchema | None = None
    """For a map: the schema of its values."""
    entries: SecretExcept | None = None

    def at(self, key: str) -> SecretSchema:
        if self.is_secret or (self.entries and self.entries.covers(key)):
            return SecretSchema(is_secret=True)
        return _keys_of(self.model).get(key, SecretSchema()) if self.model else self.item or SecretSchema()

    @property
    def as_shorthand(self) -> SecretSchema:
        return self.at(getattr(self.model, "shorthand", None) or "") if self.model else self


def declared(annotation: Any, marks: Collection[Any] = ()) -> SecretSchema:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return declared(parts[0], [*marks, *parts[1:]])
    if annotation is SecretStr or any(mark is IS_SECRET for mark in marks):
        return SecretSchema(is_secret=True)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return SecretSchema(
            item=declared(parts[1]), entries=next((m for m in marks if isinstance(m, SecretExcept)), None)
        )
    if origin in (Union, UnionType, tuple, list):  # A list's items are treated as the list is.
        return next((found for part in parts if (found := declared(part, marks)) != SecretSchema()), SecretSchema())
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return SecretSchema(model=annotation if is_model else None)


@cache
def _keys_of(model: type[BaseModel]) -> dict[str, SecretSchema]:
    return {f.alias or name: declared(f.annotation, f.metadata) for name, f in model.model_fields.items()}


@dataclass(frozen=True)
class SecretSearch:
    model: type[BaseModel] | None = None
    parameters: Collection[str] = ()
    """The names of parameters whose values other files use as secrets."""
    is_cautious: bool = True
    """Whether an unknown header or storage option is treated as a secret."""

    def changing(self, value: Any, change: Callable[[str, list[Span]], str]) -> Any:
        """Maps `change` over each text that holds secrets or references to them. It also gets their positions."""

        def walk(value: Any, key: str, place: SecretSchema) -> Any:
            if isinstance(value, dict):
                place = place if self.is_cautious or not place.entries else SecretSchema()
                used = self.parameters if place.item and not place.item.model else ()
                return {
                    name: walk(item, name, SecretSchema(is_secret=True) if name in used else place.at(name))
                    for name, item in value.items()
                }
            if isinstance(value, list):
                return [walk(item, key, place) for item in value]
            if not isinstance(value, str):
                return value
            is_secret = place.as_shorthand.is_secret or is_secret_key(key)
            spans = [(0, len(value))] if is_secret else _spans_in_urls(value)
            return change(value, spans) if spans else value

        return walk(value, "", SecretSchema(model=self.model))

    def replacing(self, value: Any, replace: Callable[[str], str]) -> Any:
        """The value with each secret that is written out replaced."""

        def change(text: str, spans: list[Span]) -> str:
            for start, end in [span for span in spans if is_written_out(text[slice(*span)])][::-1]:
                text = text[:start] + replace(text[start:end]) + text[end:]
            return text

        return self.changing(value, change)

    def texts(self, value: Any) -> list[tuple[str, str]]:
        """Pairs of a text and a secret, or a reference to one, inside that text."""
        found: list[tuple[str, str]] = []

        def note(text: str, spans: list[Span]) -> str:
            found.extend((text, text[start:end]) for start, end in spans)
            return text

        self.changing(value, note)
        return found

    def parameters_used(self, value: Any) -> Iterator[str]:
        """What the secrets refer to, as `db_pass` in `password: ${db_pass}`."""
        return (expression for _, secret in self.texts(value) for expression in expressions_in(secret))


def _spans_in_urls(text: str) -> list[Span]:
    return secret_spans(text, lambda name: bool(_SECRET_OPTION.fullmatch(name)))


def conceal_url_secrets(url: str) -> None:
    for start, end in _spans_in_urls(url):
        if is_written_out(secret := url[start:end]):
            concealed(secret)
            # A driver that takes part of a password for the host or the path quotes that part in its error.
            for part in re.split(r"[@/\\?#:\[\]]", secret):
                conceal(part)


def masked(value: Any) -> Any:
    return SecretSearch().replacing(value, lambda _: MASK)


def secrets_in(value: Any) -> list[str]:
    return [secret for _, secret in SecretSearch().texts(value) if is_written_out(secret)]


def shown_url(url: str) -> str:
    """Without a password, or the query, where services put signatures and tokens."""
    return redact(masked(url)).partition("?")[0]


def mask_words(secrets: Collection[str], text: str) -> str:
    """Masks each where it stands as a whole word, so that a short one garbles nothing else."""
    choices = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", MASK, text) if secrets else text
