"""URLs, as `java.net.URI` and `URLDecoder` read them."""

from __future__ import annotations

import re

from guzzle_magic.engines.embedded.translator.functions.encodings import repaired_text
from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function, template
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, fail, refuse, reusing
from guzzle_magic.sql.duckdb_quoting import string
from guzzle_magic.sql.types import STRING


def _character(punctuation: str) -> str:
    """A letter, an escape, a visible character outside ASCII, or one of the given marks."""
    return rf"(?:[\w\-!.~'()*$&+,;=:{punctuation}]|%[[:xdigit:]]{{2}}|[^\x00-\x9f\pZ])"


_ANY = _character(r"/?@\[\]")
_SCHEME = r"[A-Za-z][A-Za-z\d+.-]*"
_BYTE = r"0*(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"{_BYTE}(?:\.{_BYTE}){{3}}"
_GROUP = "[[:xdigit:]]{1,4}"
_SHORTENED = (
    (rf"{_GROUP}(?::{_GROUP}){{{before - 1}}}" if before else "")
    + "::"
    + (rf"(?:{_GROUP}(?::{_GROUP}){{0,{6 - before}}})?" if before < 7 else "")
    for before in range(8)
)
_IPV6 = rf"\[(?:{_GROUP}(?::{_GROUP}){{7}}|{'|'.join(_SHORTENED)})\]"
_LABEL_END = "(?:[[:alnum:]-]*[[:alnum:]])?"
_HOST_NAME = rf"(?:(?:[[:alnum:]]{_LABEL_END}\.)+[[:alpha:]]|[[:alnum:]]){_LABEL_END}\.?"
_PORT = r"(?::0*1?\d{0,9})?"
_AUTHORITY = rf"(?:{_character('@')}+|(?:{_character('')}*@)?{_IPV6}{_PORT})"
_PATH = f"{_character('/@')}*"
_HIERARCHY = rf"(?://{_AUTHORITY}?(?:/{_PATH})?|/(?:{_character('@')}{_PATH})?)"
_RELATIVE_PATH = rf"(?:{_character('@').replace('=:', '=')}+(?:/{_PATH})?)?"
_OPAQUE = _character(r"?@\[\]") + f"{_ANY}*"
_URL = rf"(?:(?:(?:{_SCHEME}:)?{_HIERARCHY}|{_RELATIVE_PATH})(?:\?{_ANY}*)?|{_SCHEME}:{_OPAQUE})(?:#{_ANY}*)?"

# These take apart a URL that is known to be valid. The first group is the part.
_BEFORE_PATH = rf"^(?:{_SCHEME}:)?(?://[^/?#]*)?"
_SERVER = rf"^(?:{_SCHEME}:)?//%s{_PORT}(?:[/?#]|$)"
_HOST = f"{_IPV4}|{_IPV6}|{_HOST_NAME}"
_PARTS = {
    "PROTOCOL": f"^({_SCHEME}):",
    "AUTHORITY": f"^(?:{_SCHEME}:)?//([^/?#]+)",
    "HOST": _SERVER % f"(?:[^@/?#]*@)?({_HOST})",
    "USERINFO": _SERVER % f"([^@/?#]*)@(?:{_HOST})",
    "PATH": f"{_BEFORE_PATH}([^?#]*)",
    "FILE": f"{_BEFORE_PATH}([^#]*)",
    "QUERY": r"^[^?#]*\?([^#]*)",
    "REF": "#(.*)",
}

template("url_encode", "url_encode({0}).replace('%20', '+').replace('%2A', '*').replace('~', '%7E')", [STRING], STRING)


@function("parse_url try_parse_url", 2, 3)
def _parse_url(call: SqlCall) -> Value:
    name, key = call.text(1), call.text(2)
    if name not in _PARTS or (len(call.nodes) == 3 and (name != "QUERY" or not re.fullmatch(r"[\w.-]+", key, re.A))):
        raise call.unsupported()

    def part(url: str) -> str:
        found = _first_group(url, _PARTS[name])
        if key:  # Spark takes the key for a regular expression.
            found = binding(found, lambda query: _first_group(query, f"(?:&|^){key}=([^&]*)"))
        if name in ("PATH", "FILE", "QUERY"):  # One like mailto:someone has none of these.
            found = f"CASE WHEN NOT regexp_matches({url}, '^{_SCHEME}:[^/]') THEN {found} END"
        is_valid = f"regexp_full_match({url}, {string(_URL)}) AND NOT regexp_full_match({url}, '(?:{_SCHEME}:)?//')"
        has_rare_host = rf"regexp_matches({url}, '^[^?#]*//[^/?#]*\[[[:xdigit:]:]*:(?:\d+\.|[[:xdigit:]]*%)')"
        problem = fail("'{}' is not a valid URL. Use try_parse_url to get NULL instead.", quoting=url)
        return (
            f"CASE WHEN {is_valid} THEN {found} WHEN {has_rare_host} THEN {refuse('this form of IPv6 address')}"
            f" WHEN {url} IS NOT NULL THEN {'NULL' if call.name.startswith('try_') else problem} END"
        )

    return Value(reusing(call.arg(0, STRING), part), STRING)


def _first_group(text: str, regex: str) -> str:
    return f"CASE WHEN regexp_matches({text}, {string(regex)}) THEN regexp_extract({text}, {string(regex)}, 1) END"


@function("url_decode try_url_decode", 1)
def _url_decode(call: SqlCall) -> Value:
    def decoded(text: str) -> str:
        # Java reads an escape's two characters as a number, which may have a sign.
        plain = rf"replace(regexp_replace({text}, '%(?:\+|-(0))', '%0\1', 'g'), '+', ' ')"
        pieces = f"regexp_extract_all({plain}, '%..|[^%]+')"
        digits = each(pieces, lambda piece: f"if({piece}[1] = '%', upper({piece}[2:]), hex({piece}))")
        repaired = repaired_text(f"array_to_string({digits}, '')")
        problem = fail("'{}' is not URL-encoded. Use try_url_decode to get NULL instead.", quoting=text)
        return (
            rf"CASE WHEN regexp_full_match({text}, '(?:[^%]|%[+[:xdigit:]][[:xdigit:]]|%-0)*')"
            f" THEN coalesce(TRY(url_decode({plain})), {repaired})"
            f" WHEN {text} IS NOT NULL THEN {'NULL' if call.name.startswith('try_') else problem} END"
        )

    return Value(reusing(call.arg(0, STRING), decoded), STRING)
