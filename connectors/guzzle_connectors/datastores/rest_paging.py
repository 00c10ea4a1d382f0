"""Walks a web service's pages, and gathers their records into one file."""

from __future__ import annotations

import hashlib
import json
from functools import partial
from typing import BinaryIO
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import pyarrow as pa

from guzzle_connectors.datastores.rest_answers import refuse_reported_error, refuse_signs_of_more, value_at
from guzzle_connectors.datastores.rest_client import Client, Page
from guzzle_connectors.formats.json import Json
from guzzle_connectors.formats.json_records import JsonRecords
from guzzle_connectors.spool import Fetched
from guzzle_magic.config.secrets import shown_url
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Expectations, OpenedFile, SourceFile
from guzzle_magic.plugins.web import Download, Paging

_ABSENT = object()


def read_pages(client: Client, url: str, download: Download) -> OpenedFile:
    paging = download.request.paging
    if not isinstance(download.format, Json):
        page = client.page(url)
        if paging.type != "none" and (paging.model_fields_set or "next" in page.response.links):
            raise DataError(
                "Only JSON can be read in pages.", where=shown_url(url), cure="To read one, set `paging: none`."
            )
        return download.format.open(_as_file(page), download.expected)
    records = Fetched(partial(_write_records, client, url, download, download.format))
    file = SourceFile(
        shown_url(url), shown_url(url), records.path().stat().st_size, 0, lambda: pa.OSFile(str(records.path()))
    )
    return Json(multiline=False).open(file, Expectations(columns=download.expected.columns))


def _write_records(client: Client, first_url: str, download: Download, format_: Json, sink: BinaryIO) -> None:
    paging, fetched = download.request.paging, set()
    position = (paging.type == "page") if paging.start is None else paging.start
    is_counted = paging.type in ("page", "offset")
    url = _with_parameter(first_url, paging, int(position)) if is_counted else first_url
    for number in range(1, paging.max_pages + 1):
        download.progress(f"reading page {number:,}")
        page = client.page(url)
        count = _append(format_.records(_as_file(page), download.expected), sink)
        if not count:
            refuse_reported_error(page, format_.root_path)
        if (digest := hashlib.sha256(page.content).digest()) in fetched and count:
            what = f"Page {number} repeats an earlier one."
            raise DataError(
                what, where=shown_url(url), cure="Check `paging`: the service seems to ignore its parameter."
            )
        fetched.add(digest)
        if is_counted:
            position += 1 if paging.type == "page" else count
            following = _with_parameter(first_url, paging, position) if count else None
        else:
            following = None if paging.type == "none" else _next_url(page, first_url, download, is_first=number == 1)
        if not following:
            return
        url = following
    raise DataError(
        f"There are more than {paging.max_pages:,} pages. Nothing was loaded.",
        where=shown_url(url),
        cure="Ask for larger pages, or raise paging.max_pages.",
    )


def _append(records: JsonRecords, sink: BinaryIO) -> int:
    count = 0
    for chunk in records:
        texts = [text.strip() for text in chunk["text"].to_pylist() if text.strip()]
        if texts and not records.is_document and not texts[0].startswith("{"):
            what = f"The answer is not JSON: {texts[0][:80]}"
            raise DataError(what, where=records.file.name, cure="Check the uri, the credentials and `format`.")
        sink.write("".join(f"{text}\n" for text in texts).encode())
        count += len(texts)
    return count


def _next_url(page: Page, first_url: str, download: Download, *, is_first: bool) -> str | None:
    paging = download.request.paging
    if link := page.response.links.get("next") if not paging.next_path else None:
        return urljoin(page.url, link["url"])
    try:
        answer = json.loads(page.content)
    except ValueError:
        return None
    following = value_at(answer, paging.next_path, _ABSENT) if paging.next_path else _ABSENT
    if following is _ABSENT and is_first:
        refuse_signs_of_more(page, answer, getattr(download.format, "root_path", None))
    if following is _ABSENT and is_first and paging.next_path:
        # A misspelt path looks like a service with one page, so it is at least said.
        download.note(f"The answer has no '{paging.next_path}', so it was taken for the only page.")
    if following in (_ABSENT, None, "", False):
        return None
    return (
        _with_parameter(first_url, paging, following) if paging.type == "cursor" else urljoin(page.url, str(following))
    )


def _with_parameter(url: str, paging: Paging, value: object) -> str:
    parts, name = urlsplit(url), paging.parameter or paging.type
    others = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != name]
    return parts._replace(query=urlencode([*others, (name, value)])).geturl()


def _as_file(page: Page) -> SourceFile:
    return SourceFile(
        shown_url(page.url), shown_url(page.url), len(page.content), 0, partial(pa.BufferReader, page.content)
    )
