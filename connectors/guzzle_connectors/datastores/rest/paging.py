"""Reads all pages of a web service into one file, or fails."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, BinaryIO
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

import pyarrow as pa
from xxhash import xxh3_128_digest

from guzzle_connectors.datastores.rest.client import Client, PageRequest
from guzzle_connectors.datastores.rest.responses import ABSENT, ParsedPage, is_given
from guzzle_connectors.formats.json import Json
from guzzle_magic.config.secret_fields import shown_url
from guzzle_magic.errors import ConfigError, DataError, counted, listing
from guzzle_magic.plugins.formats import Expectations, OpenedFile, SourceFile, path_steps
from guzzle_magic.plugins.web import Download, Paging
from guzzle_magic.storage.scratch import LazyFile

SET_START = "Set paging.start to the number that the service counts from, 0 or 1."
SET_STEP = "If the service leaves records out of its pages, set paging.offset_step to the size of a full page."
SET_THE_END = "Check `paging`. If that is how the service ends, set its total_path, total_pages_path or has_more_path."


class PositionIgnored(DataError):
    """The second page is the first again."""


def read_pages(client: Client, first: PageRequest, download: Download) -> OpenedFile:
    if not isinstance(download.format, Json):
        return download.format.open(_only_page(client, first, download), download.expected)

    def copy(download: Download, sink: BinaryIO) -> None:
        for records in Paginator(client, first, download).pages():
            sink.write("".join(f"{record}\n" for record in records).encode())

    def write(sink: BinaryIO) -> None:
        request = download.request
        try:
            copy(download, sink)
        except PositionIgnored:
            if request.http_method != "post" or not may_belong_in_body(first, request.paging):
                raise
            sink.truncate(sink.seek(0))
            in_body = request.paging.model_copy(update={"send_in": "body"})
            copy(replace(download, request=request.model_copy(update={"paging": in_body})), sink)

    fetched, name = LazyFile(write), shown_url(first.url)
    file = SourceFile(name, name, fetched.path().stat().st_size, 0, lambda: pa.OSFile(str(fetched.path())))
    return Json(multiline=False).open(file, Expectations(columns=download.expected.columns))


def _only_page(client: Client, first: PageRequest, download: Download) -> SourceFile:
    paging, answer = download.request.paging, ParsedPage(client.page(first), download)
    answer.page.raise_for_status()
    answer.refuse_page_in_another_format()
    if paging.type != "none" and (paging.is_stated or "next" in answer.page.response.links or answer.metadata):
        found = f" The answer also holds {listing(answer.metadata)}." if answer.metadata else ""
        what = f"Only JSON can be read in pages.{found}"
        raise DataError(what, where=answer.where, cure="To read this one page, set `paging: none`.")
    return answer.file


class Paginator:
    """One read of a service, from its first page to its last."""

    def __init__(self, client: Client, first: PageRequest, download: Download) -> None:
        self._client, self._first, self._download = client, first, download
        self._paging = paging = download.request.paging
        self._start = int(paging.type == "page") if paging.start is None else paging.start
        self._pages = self._records = self._longest_page = 0
        self._digests: set[bytes] = set()
        self._page_zero = self._read_page_zero() if paging.type == "page" and paging.start is None else []
        self._only_on_page_zero = set(self._page_zero)
        self._total: int | None = None
        self._total_pages: int | None = None

    def pages(self) -> Iterator[list[str]]:
        """The records of each page, as JSON texts."""
        paging, previous = self._paging, None
        asked: PageRequest | None = self._first
        if paging.is_counted or paging.type == "cursor":
            asked = at_position(self._first, paging, self._start if paging.is_counted else None)
        while asked:
            if self._pages == paging.max_pages:
                what = f"There are more than {paging.max_pages:,} pages. Nothing was loaded."
                cure = "Ask for larger pages, or raise paging.max_pages."
                if previous and not previous.records:
                    cure = "If the first empty page is the end, set paging.end_at_empty_page."
                raise DataError(what, where=shown_url(asked.url), cure=cure)
            self._download.progress(f"reading page {self._pages + 1:,}")
            answer = ParsedPage(self._client.page(asked), self._download, previous)
            if self._is_past_the_end(answer, previous):
                break
            yield self._take(answer, previous)
            asked, previous = self._following(asked, answer), answer
        yield self._page_zero_if_new()
        if previous:
            self._refuse_shortfall(previous)

    def _is_past_the_end(self, answer: ParsedPage, previous: ParsedPage | None) -> bool:
        """Some services refuse a page past the end, and some give the last page again."""
        paging, status = self._paging, answer.page.response.status_code
        if paging.is_counted and status in paging.end_statuses and (previous or self._page_zero):
            return True
        answer.page.raise_for_status()
        if not answer.records:
            return False
        digest = xxh3_128_digest("\n".join(answer.records).encode())
        if digest not in self._digests:
            self._digests.add(digest)
            return False
        # Only a short page is surely the last. A full one may be as far as the service will go.
        if previous and answer.records == previous.records and len(answer.records) < self._longest_page:
            return True
        error, cure = DataError, SET_THE_END
        if self._pages == 1 and paging.type != "link":
            cure = f"The service may be ignoring paging.parameter, or expect it elsewhere: see paging.send_in. {cure}"
            error = PositionIgnored
        raise error(f"Page {self._pages + 1} repeats an earlier one.", where=answer.where, cure=cure)

    def _take(self, answer: ParsedPage, previous: ParsedPage | None) -> list[str]:
        """Counts a page, and gives its new records."""
        paging, records = self._paging, answer.records
        if previous and answer.is_in_a_record(paging.next_path):
            # A service may read from the cursor's record on, rather than after it.
            earlier = set(previous.records)
            records = records[next((n for n, record in enumerate(records) if record not in earlier), len(records)) :]
        if previous and paging.type == "offset":
            self._refuse_overlap(answer, previous)
        self._pages += 1
        self._records += len(records)
        self._longest_page = max(self._longest_page, len(answer.records))
        self._only_on_page_zero.difference_update(records)
        if records:
            self._total = self._count(answer, paging.total_path, self._total)
            self._total_pages = self._count(answer, paging.total_pages_path, self._total_pages)
        return records

    def _refuse_overlap(self, answer: ParsedPage, previous: ParsedPage) -> None:
        """Refuses overlapping pages. Records may be equal, so it checks only page 2 and those after a short one."""
        if not answer.records or answer.records[0] not in previous.records:
            return
        if self._pages == 1 and self._paging.start is None and answer.records[0] == previous.records[-1]:
            raise DataError(
                "Page 2 begins with the record that ended page 1.", where=answer.where, cure=f"{SET_START} {SET_STEP}"
            )
        if len(previous.records) < max(self._longest_page, len(answer.records)) and not self._paging.offset_step:
            what = f"Page {self._pages + 1} begins with a record of the page before."
            raise DataError(what, where=answer.where, cure=SET_STEP)

    def _count(self, answer: ParsedPage, path: str | None, earlier: int | None) -> int | None:
        """A total from this page, or else the earlier one. Totals change, and some services give them only once."""
        if (number := answer.number(path)) is None and path and earlier is None:
            cure = f"It holds {listing(answer.metadata)}." if answer.metadata else ""
            raise DataError(f"The answer has no '{path}'.", where=answer.where, cure=cure)
        return earlier if number is None else number

    def _following(self, asked: PageRequest, answer: ParsedPage) -> PageRequest | None:
        """The call for the next page, or None after the last."""
        paging, has_more = self._paging, self._has_more(answer)
        if paging.type == "none" or has_more is False or (paging.end_at_empty_page and not answer.records):
            return None
        following = self._by_counting(answer, has_more) if paging.is_counted else self._by_reference(answer)
        if following == asked and not answer.records:
            following = None
        if has_more and not following:
            what = "The answer says that there are more records, but not where."
            raise DataError(what, where=answer.where, cure="Check `paging`. Nothing was loaded.")
        return following

    def _has_more(self, answer: ParsedPage) -> bool | None:
        is_last = answer.flag(self._paging.is_last_path)
        return answer.flag(self._paging.has_more_path) if is_last is None else not is_last

    def _by_counting(self, answer: ParsedPage, has_more: bool | None) -> PageRequest | None:
        has_a_total = self._total is not None or self._total_pages is not None
        pages_are_left = self._total_pages is not None and self._shortfall()
        if not (has_more or pages_are_left) and (not answer.records or (has_a_total and not self._shortfall())):
            return None
        step = self._pages
        if self._paging.type == "offset":
            step = self._pages * self._paging.offset_step if self._paging.offset_step else self._records
        return at_position(self._first, self._paging, self._start + step)

    def _by_reference(self, answer: ParsedPage) -> PageRequest | None:
        paging = self._paging
        reference = answer.value(paging.next_path)
        if not paging.next_path:
            reference = answer.page.response.links.get("next", {}).get("url", ABSENT)
        if answer.is_in_a_record(paging.next_path):
            if answer.records and reference in (ABSENT, None):
                raise DataError(f"The answer has no '{paging.next_path}'.", where=answer.where, cure="Check next_path.")
            has_next = bool(answer.records)
        else:
            if reference is ABSENT and self._pages == 1 and not answer.has_list_for(paging.next_path):
                self._question_single_page(answer)
            has_next = is_given(reference)
        if not has_next or (paging.end_cursor is not None and str(reference) == str(paging.end_cursor)):
            return None
        if paging.type == "cursor":
            return at_position(self._first, paging, reference)
        return at_address(self._first, paging, urljoin(answer.page.url, str(reference)))

    def _question_single_page(self, answer: ParsedPage) -> None:
        """The first answer names no next page where the job looks. Any other value in it may name one."""
        paging = self._paging
        has_a_total = self._total is not None or self._total_pages is not None
        if not answer.metadata or paging.next_is_optional or has_a_total or self._has_more(answer):
            return
        wanted = f"'{paging.next_path}'" if paging.next_path else "Link header"
        shown = listing(answer.metadata, most=10)
        if not paging.is_stated:
            raise DataError(
                f"The answer may be one page of several. Beside its records it holds {shown}.",
                where=answer.where,
                cure="Say how to read on, as with `paging: page`, `paging: offset`, `paging: {next_path: PATH}` or"
                " `paging: {type: cursor, next_path: PATH, parameter: NAME}`. If this is all, set `paging: none`.",
            )
        what = f"The answer has no {wanted}, but holds {shown}."
        cure = "If the service leaves it out when there is one page, set paging.next_is_optional."
        by_name = {_last_name(path): path for path in answer.metadata}
        name = _last_name(paging.next_path or "next")
        for close in [*get_close_matches(name, by_name, 1, 0.75), *(other for other in by_name if name in other)]:
            raise DataError(what, where=answer.where, cure=f"Did you mean `next_path: {by_name[close]}`? {cure}")
        self._download.warn(f"{what} It was taken for the only page. {cure}")

    def _shortfall(self) -> str | None:
        """What is missing from the totals that the service gave."""
        skipped = self._start if self._start > 1 else 0
        records = self._records + len(self._only_on_page_zero) + (skipped if self._paging.type == "offset" else 0)
        pages = (
            self._pages + bool(self._only_on_page_zero) + (max(skipped - 1, 0) if self._paging.type == "page" else 0)
        )
        if self._total is not None and records < self._total:
            return f"The service has {counted(self._total, 'record')}, but gave {records:,}."
        if self._total_pages is not None and pages < self._total_pages:
            return f"The service has {counted(self._total_pages, 'page')}, but gave {pages:,}."
        return None

    def _refuse_shortfall(self, last: ParsedPage) -> None:
        if shortfall := self._shortfall():
            cure = "Nothing was loaded. Check `paging`. If the service limits how far it pages, ask for less at a time."
            raise DataError(shortfall, where=last.where, cure=cure)

    def _read_page_zero(self) -> list[str]:
        """A service that counts from 1 refuses page 0, leaves it empty, or fills it with another page's records."""
        try:
            page = self._client.page(at_position(self._first, self._paging, 0))
            if page.is_refusal:
                return []
            page.raise_for_status()
            return ParsedPage(page, self._download).records
        except DataError as error:
            cure = f"{error.cure} If only page 0 fails, set `paging.start` to 1.".lstrip()
            raise DataError(error.what, where=error.where, cure=cure) from error

    def _page_zero_if_new(self) -> list[str]:
        if not self._only_on_page_zero:
            return []
        # If records change from call to call, those of page 1 would look new too.
        if self._only_on_page_zero != set(self._page_zero) or self._read_page_zero() != self._page_zero:
            what = "It cannot be told whether page 0 is a page of its own."
            raise DataError(what, where=shown_url(self._first.url), cure=SET_START)
        return self._page_zero


def _last_name(path: str) -> str:
    """A path's last name, without case and punctuation."""
    return re.sub(r"[\W_]", "", re.split(r"[.:]", path)[-1]).lower()


def at_position(first: PageRequest, paging: Paging, position: Any) -> PageRequest:
    """The job's call, for the page at this position. Without one, it is the call for a cursor's first page."""
    if isinstance(position, dict) and paging.parameter is None and _place_of(paging.type, first) == "query":
        for key, value in position.items():  # A cursor in several parts names its own parameters.
            first = at_position(first, paging.model_copy(update={"parameter": key}), value)
        return first
    name = paging.parameter or paging.type
    place, placeholder = paging.send_in or _place_of(name, first), f"{{{name}}}"
    first = replace(first, url=first.url.replace(quote(placeholder), placeholder))
    text = "" if position is None else position if isinstance(position, str) else json.dumps(position)
    if place == "path":
        if placeholder not in first.url:
            raise ConfigError(f"paging.send_in is path, but the uri has no {placeholder}.")
        return replace(first, url=first.url.replace(placeholder, quote(text, safe="")))
    if position is None:
        return first
    if place == "body":
        return replace(first, body=_in_body(first.body, name, position))
    if place == "header":
        return replace(first, headers={name: text})
    parts = urlsplit(first.url)
    others = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != name]
    return replace(first, url=parts._replace(query=urlencode([*others, (name, text)])).geturl())


def at_address(first: PageRequest, paging: Paging, url: str) -> PageRequest:
    """A kept parameter may be a key, so it goes only to the host of the job's own call."""
    own, parts = urlsplit(first.url), urlsplit(url)
    lacking = set(paging.keep_parameters) - dict(parse_qsl(parts.query, keep_blank_values=True)).keys()
    kept = urlencode([pair for pair in parse_qsl(own.query) if pair[0] in lacking])
    if kept and (own.scheme, own.netloc) == (parts.scheme, parts.netloc):
        url = parts._replace(query="&".join(filter(None, [parts.query, kept]))).geturl()
    return replace(first, url=url)


def may_belong_in_body(first: PageRequest, paging: Paging) -> bool:
    """Whether the position goes in the query only because neither the job nor its call names a place."""
    is_unplaced = paging.send_in is None and _place_of(paging.parameter or paging.type, first) == "query"
    return is_unplaced and paging.type != "link" and first.body.lstrip()[:1] in ("", "{")


def _place_of(name: str, first: PageRequest) -> str:
    if f"{{{name}}}" in unquote(first.url):
        return "path"
    try:
        value = json.loads(first.body)
        for step in path_steps(name):
            value = value[step]
    except (ValueError, LookupError, TypeError):
        return "query"
    return "body"


def _in_body(body: str, path: str, position: Any) -> str:
    *parents, key = path_steps(path)
    try:
        section = document = json.loads(body or "{}")
        for step in parents:
            if isinstance(section, dict) and section.get(step) is None:
                section[step] = {}
            section = section[step]
        section[key] = position
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(f"The body has no place for '{path}'.", cure="Write it as a JSON object.") from error
    return json.dumps(document)
