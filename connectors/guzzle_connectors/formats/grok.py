"""Grok's usual pattern names, written for RE2, which matches in linear time."""

from __future__ import annotations

import re
from collections.abc import Mapping

from guzzle_magic.errors import nearest

DEEPEST = 20
LONGEST_REGEX = 100_000
_REFERENCE = re.compile(r"%\{(\w+)(?::([^:{}]+))?(?::\w+)?\}")
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"

PATTERNS = {
    "DATA": r".*?",
    "GREEDYDATA": r".*",
    "SPACE": r"\s*",
    "NOTSPACE": r"\S+",
    "WORD": r"[\pL\pN_]+",
    "INT": r"[-+]?\d+",
    "POSINT": r"\b[1-9]\d*\b",
    "NONNEGINT": r"\b\d+\b",
    **dict.fromkeys(("NUMBER", "BASE10NUM"), r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)"),
    "BASE16NUM": r"[-+]?(?:0x)?[[:xdigit:]]+",
    **dict.fromkeys(("QUOTEDSTRING", "QS"), r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""),
    "UUID": r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
    **dict.fromkeys(("USER", "USERNAME"), r"[\w.-]+"),
    "EMAILADDRESS": r"[\w.+=:'-]+@%{HOSTNAME}",
    "HTTPDUSER": r"%{EMAILADDRESS}|%{USER}",
    "MAC": r"[[:xdigit:]]{2}(?:[:-][[:xdigit:]]{2}){5}|[[:xdigit:]]{4}(?:\.[[:xdigit:]]{4}){2}",
    "IPV4": rf"\b{_OCTET}(?:\.{_OCTET}){{3}}\b",
    "IPV6": r"(?:[[:xdigit:]]{0,4}:){2,7}(?:%{IPV4}|[[:xdigit:]]{0,4})",
    "IP": r"%{IPV4}|%{IPV6}",
    "HOSTNAME": r"[[:alnum:]][[:alnum:]-]*(?:\.[[:alnum:]][[:alnum:]-]*)*",
    "IPORHOST": r"%{IP}|%{HOSTNAME}",
    "HOSTPORT": r"%{IPORHOST}:\d+",
    "UNIXPATH": r"(?:/[^\s/]*)+",
    "WINPATH": r"(?:[A-Za-z]:|\\)(?:\\[^\\?*]*)+",
    "PATH": r"%{UNIXPATH}|%{WINPATH}",
    "URIPROTO": r"[A-Za-z][A-Za-z0-9+.-]*",
    "URIHOST": r"%{IPORHOST}(?::\d+)?",
    "URIPATH": r'/[^\s?"]*',
    "URIPARAM": r'\?[^\s"]*',
    "URIPATHPARAM": r"%{URIPATH}%{URIPARAM}?",
    "URI": r'%{URIPROTO}://[^\s"]+',
    "YEAR": r"\d{4}|\d\d",
    "MONTH": r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*",
    "MONTHNUM": r"1[0-2]|0?[1-9]",
    "MONTHDAY": r"3[01]|[12]\d|0?[1-9]",
    "DAY": r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*",
    "HOUR": r"2[0-3]|[01]?\d",
    "MINUTE": r"[0-5]\d",
    "SECOND": r"(?:60|[0-5]?\d)(?:[.,]\d+)?",
    "TIME": r"%{HOUR}:%{MINUTE}(?::%{SECOND})?",
    "TZ": r"[A-Z]{3,4}",
    "DATE_US": r"%{MONTHNUM}[/-]%{MONTHDAY}[/-]%{YEAR}",
    "DATE_EU": r"%{MONTHDAY}[./-]%{MONTHNUM}[./-]%{YEAR}",
    "DATE": r"%{DATE_US}|%{DATE_EU}",
    "DATESTAMP": r"%{DATE}[- ]%{TIME}",
    "ISO8601_TIMEZONE": r"Z|[-+]%{HOUR}(?::?%{MINUTE})?",
    "TIMESTAMP_ISO8601": r"%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{TIME}%{ISO8601_TIMEZONE}?",
    "HTTPDATE": r"%{MONTHDAY}/%{MONTH}/%{YEAR}:%{TIME} %{INT}",
    "SYSLOGTIMESTAMP": r"%{MONTH} +%{MONTHDAY} %{TIME}",
    "SYSLOGHOST": r"%{IPORHOST}",
    "PROG": r"[^\s\[\]:]+",
    "SYSLOGPROG": r"%{PROG:program}(?:\[%{POSINT:pid}\])?",
    "SYSLOGBASE": r"%{SYSLOGTIMESTAMP:timestamp} %{SYSLOGHOST:logsource} %{SYSLOGPROG}:",
    "JAVACLASS": r"[\w$]+(?:\.[\w$]+)*",
    "LOGLEVEL": r"(?i:trace|debug|info|notice|warn(?:ing)?|err(?:or)?|crit(?:ical)?|fatal|severe|alert|emerg(?:ency)?)",
    "COMMONAPACHELOG": r"%{IPORHOST:clientip} %{HTTPDUSER:ident} %{HTTPDUSER:auth} \[%{HTTPDATE:timestamp}\]"
    r' "(?:%{WORD:verb} %{NOTSPACE:request}(?: HTTP/%{NUMBER:httpversion})?|%{DATA:rawrequest})"'
    r" %{INT:response} (?:%{INT:bytes}|-)",
    "COMBINEDAPACHELOG": r"%{COMMONAPACHELOG} %{QS:referrer} %{QS:agent}",
}


def as_regex(pattern: str, definitions: Mapping[str, str]) -> str:
    """Raises ValueError for a name that is not defined."""
    known = {**PATTERNS, **definitions}

    def expanded(reference: re.Match[str]) -> str:
        name, column = reference.groups()
        if name not in known:
            cure = nearest(name, known, otherwise="Add it to `definitions`.")
            raise ValueError(f"There is no grok pattern {name}. {cure}")
        return f"(?<{column}>{known[name]})" if column else f"(?:{known[name]})"

    for _ in range(DEEPEST):
        pattern, replaced = _REFERENCE.subn(expanded, pattern)
        if not replaced:
            return pattern
        if len(pattern) > LONGEST_REGEX:
            break
    raise ValueError("A grok definition refers to itself.")
