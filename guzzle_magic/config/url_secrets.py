"""Finds the passwords and tokens inside URLs and connection strings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_plus, urlsplit

Span = tuple[int, int]

# These are opened by clients that read a URL as urlsplit does. Any other is taken for a database's.
_WEB_SCHEMES = {"http", "https", "sc", "ftp", "s3", "s3a", "gs", "az", "abfs", "abfss", "wasb", "wasbs", "dbfs", "file"}
_URL_START = re.compile(r"(?<![\w+])(jdbc:)?([\w+]+)://|oracle:\w+:(?=[^@])")
_OPTION = re.compile(r"(^|[?&;])\s*([\w.-]+(?: \w+)?)=")
_BRACED = re.compile(r"\{(?:[^}]|\}\})*\}")


def secret_spans(text: str, is_secret_option: Callable[[str], bool]) -> list[Span]:
    """Where the secrets stand, in order. The text may be one URL, or a script or message that quotes some."""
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
