import base64
import threading
from urllib.parse import parse_qsl

import pytest

from support.sources import copy_job
from support.web_service import IN_DATA, job

RECORDS = [{"id": 1}, {"id": 2}, {"id": 3, "late": "x"}]
LOADED = [(1, None), (2, None), (3, "x")]


def by_link(query):
    start = int(query.get("from", 0))
    return 200, RECORDS[start : start + 2], {} if start else {"Link": '<orders?from=2>; rel="next"'}


def by_body(query):
    start = int(query.get("cursor", 0))
    return 200, {"data": RECORDS[start : start + 2], **({} if start else {"more": 2, "next": "/orders?cursor=2"})}, {}


@pytest.mark.parametrize(
    ("answer", "properties"),
    [
        (by_link, {}),
        (by_body, {"paging": {"type": "cursor", "next_path": "more"}, **IN_DATA}),
        (by_body, {"paging": {"next_path": "next"}, **IN_DATA}),
        (lambda q: (200, RECORDS[int(q["page"]) * 2 - 2 :][:2], {}), {"paging": "page"}),
        (lambda q: (200, RECORDS[int(q["skip"]) :][:2], {}), {"paging": {"type": "offset", "parameter": "skip"}}),
    ],
    ids=["link", "cursor", "address", "page", "offset"],
)
def test_paging(home, serve, answer, properties):
    job(home, serve(answer)[0], **properties)
    home.run()
    assert home.rows("id", "late") == LOADED


@pytest.mark.parametrize(
    ("answer", "properties", "message"),
    [
        (by_body, {"paging": {"next_path": "nxt"}, **IN_DATA}, "next_path: next"),
        (
            lambda q: (200, {"data": RECORDS} if q["page"] in "01" else {"data": None, "error": "slow down"}, {}),
            {"paging": "page", **IN_DATA},
            "slow down",
        ),
        (lambda q: (200, RECORDS, {}), {"paging": "page"}, "repeats an earlier one"),
        (lambda q: (200, [q], {}), {"paging": {"type": "page", "max_pages": 3}}, "more than 3 pages"),
        (lambda q: by_link(q) if not q else (503, "down", {}), {"retries": 1}, "503"),
        (lambda q: (429, "", {"Retry-After": "7200"}), {}, "wait of 7,200 s"),
    ],
)
def test_a_read_that_would_be_incomplete_loads_nothing(home, serve, answer, properties, message):
    job(home, serve(answer)[0], **properties)
    home.fails(message)


def test_retry_after_is_obeyed_in_place_of_the_interval(home, serve):
    answers = iter([(429, "", {"Retry-After": "0"}), (503, "", {"Retry-After": "Mon, 01 Jan 2024 00:00:00 GMT"})])
    url, calls = serve(lambda _: next(answers, (200, RECORDS, {})))
    job(home, url, retry_interval_seconds=3600)
    assert (home.run().inserted, len(calls)) == (3, 3)


def test_a_service_that_never_answers(home, serve):
    done = threading.Event()
    job(home, serve(lambda _: done.wait() and (200, [], {}))[0], timeout_seconds=0.1, retries=0)
    try:
        home.fails("timed out")
    finally:
        done.set()


@pytest.mark.parametrize("status", [302, 307, 200])
def test_credentials_stay_at_their_host(home, serve, status):
    other, foreign_calls = serve(lambda _: (200, RECORDS, {}))
    url, calls = serve(lambda _: (status, [], {"Location": other, "Link": f'<{other}>; rel="next"'}))
    login = {"basic_authentication": {"username": "ann", "password": "sesame"}}
    job(home, url, {"headers": {"X-Key": "sesame"}}, http_method="post", body='{"key": "sesame"}', **login)
    assert home.run().inserted == 3
    assert calls[0].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:sesame').decode()}"
    assert calls[0].headers["X-Key"] == "sesame"
    assert [(c.headers["Authorization"], c.headers["X-Key"], c.body) for c in foreign_calls] == [(None, None, b"")]


def test_an_expired_token_is_renewed(home, serve):
    issuer, issued = serve(lambda _: (200, {"access_token": f"token-{len(issued)}"}, {}))
    url, calls = serve(lambda q: (401, "", {}) if len(calls) == 2 else by_link(q))
    job(home, url, {"oauth2": {"token_url": issuer, "client_id": "me", "client_secret": "hush"}})
    assert home.run().inserted == 3
    assert [call.headers["Authorization"] for call in calls] == ["Bearer token-1", "Bearer token-1", "Bearer token-2"]
    assert issued[0].body == b"grant_type=client_credentials&client_id=me&client_secret=hush"


def test_a_day_without_records(home, serve):
    job(home, serve(lambda _: (200, {"data": []}, {}))[0], **IN_DATA)
    assert "no records" in home.run().message


@pytest.mark.parametrize("operation", ["append", "merge"])
def test_a_watermark_is_sent_to_the_service_and_no_record_loads_twice(home, serve, operation):
    records, asked = [{"id": 1, "at": "2024-03-01T08:00:00Z"}, {"id": 2, "at": "2024-03-01T11:00:00+02:00", "x": 1}], []

    def answer(query):
        asked.append(query)
        return 200, records, {}

    home.conf("instance/physical-endpoints/api", {"technology": "rest", "url": serve(answer)[0]})
    copy_job(
        *(home, "api", {"uri": "orders", "parameters": {"since": "@1"}, "exclude_columns": "x"}),
        source_keys={"incremental_load": {"watermarking_columns": [{"name": "at", "data_type": "timestamp"}]}},
        target_keys={"operation": operation, "primary_key_columns": "id"},
        reject={},
    )
    assert home.run().inserted == 2
    records += [{"id": 3, "at": "2024-03-01T09:00:00Z"}, "no object"]
    assert [(run.inserted, run.rows_rejected) for run in [home.run()]] == [(1, 1)]
    del records[2:]
    assert home.run().inserted == 0
    records.clear()
    assert "no records" in home.run().message
    assert home.rows("id") == [(1,), (2,), (3,)]
    assert asked == [{}, *[{"since": "2024-03-01T09:00:00Z"}] * 3]


def test_an_external_job_signs_in_with_oauth2_too(home, serve):
    url, calls = serve(lambda query: (200, {"access_token": "fresh-token"}, {}))
    oauth2 = {"token_url": f"{url}/token", "client_id": "loader", "client_secret": "dummy"}
    home.conf("instance/physical-endpoints/api", {"technology": "rest", "url": url, "oauth2": oauth2})
    home.job("job", {"job": "external", "config": {"endpoint": "api", "properties": {"uri": "refresh"}}})
    home.run()
    assert (calls[-1].path, calls[-1].headers["Authorization"]) == ("/refresh", "Bearer fresh-token")


@pytest.mark.parametrize("secret", ["hush", "a%2Bb%3D", "a+b="], ids=["plain", "decoded", "not decoded"])
def test_an_issuer_that_wants_basic_authentication_and_an_audience(home, serve, secret):
    def issue(_):
        is_known = issued[-1].headers["Authorization"] == f"Basic {base64.b64encode(f'me:{secret}'.encode()).decode()}"
        return (200, {"access_token": "token"}, {}) if is_known else (401, {"error": "invalid_client"}, {})

    issuer, issued = serve(issue)
    oauth2 = {"token_url": issuer, "client_id": "me", "client_secret": "hush" if secret == "hush" else "a+b="}
    job(home, serve(by_link)[0], {"oauth2": oauth2 | {"audience": "shop", "parameters": {"resource": "r"}}})
    assert home.run().inserted == 3
    form = dict(parse_qsl(issued[-1].body.decode()))
    assert form == {"grant_type": "client_credentials", "audience": "shop", "resource": "r"}


def test_an_issuer_that_knows_no_such_client(home, serve):
    issuer, _ = serve(lambda _: (401, {"error": "invalid_client"}, {}))
    job(home, issuer, {"oauth2": {"token_url": issuer, "client_id": "me", "client_secret": "hush"}})
    home.fails("invalid_client")
