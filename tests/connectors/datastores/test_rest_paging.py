"""Each way in which services continue and end gives all rows once, or a failure."""

import itertools
import json

import pytest

from support.web_service import IN_DATA, job

ALL = [{"id": number} for number in range(5)]


def ok(value, **headers):
    return 200, value, {name.replace("_", "-"): str(text) for name, text in headers.items()}


def part(start):
    return ALL[max(int(start), 0) :][:2]


def page(query, first=1):
    return part((int(query["page"]) - first) * 2)


def after(start, last=None):
    return int(start) + 2 if int(start) + 2 < len(ALL) else last


def cursor(**settings):
    return {"type": "cursor", "next_path": "next", **settings}


def within(query, first=1, otherwise=400):
    return None if first <= int(query["page"]) < first + 3 else (otherwise, {"message": "No such page"}, {})


def by_cursor(last=None, **beside):
    return lambda q: ok({"data": part(at := q.get("cursor", 0)), "next": after(at, last), **beside})


def assert_all_loaded(home):
    assert home.run().status == "SUCCESS"
    assert home.rows("id") == [(record["id"],) for record in ALL]


SERVICES = {
    "from 0": (lambda q: ok({"data": page(q, 0)}), "page"),
    "from 0, 404 past the end": (lambda q: within(q, 0, 404) or ok({"data": page(q, 0)}), "page"),
    "from 0, one page": (lambda q: ok({"data": ALL}) if q["page"] == "0" else (404, "", {}), "page"),
    "from 0, with a count of pages": (
        lambda q: within(q, 0) or ok({"data": page(q, 0), "pages": 3}),
        {"type": "page", "total_pages_path": "pages"},
    ),
    "page 0 is page 1": (lambda q: ok({"data": page(q)}), "page"),
    "page 0 is refused": (
        lambda q: within(q, otherwise=400 if q["page"] == "0" else 404) or ok({"data": page(q)}),
        "page",
    ),
    "the last page again": (lambda q: ok({"data": page(q) or ALL[4:]}), "page"),
    "no list past the end": (lambda q: ok({"kind": "list"} | ({"data": page(q)} if page(q) else {})), "page"),
    "204 past the end": (lambda q: ok({"data": page(q)}) if page(q) else (204, b"", {}), "page"),
    "pages in a header": (
        lambda q: within(q) or ok({"data": page(q)}, X_Pages=3),
        {"type": "page", "total_pages_path": "header:x-pages"},
    ),
    "an empty page in the middle": (
        lambda q: ok({"data": {"1": ALL[:2], "3": ALL[2:]}.get(q["page"], []), "more": q["page"] != "3"}),
        {"type": "page", "has_more_path": "more"},
    ),
    "a total": (
        lambda q: ok({"data": part(q["offset"]), "total": "5"}) if part(q["offset"]) else (400, "", {}),
        {"type": "offset", "total_path": "total"},
    ),
    "a range": (
        lambda q: ok({"data": part(q["offset"])}, Content_Range="0-1/5"),
        {"type": "offset", "total_path": "header:Content-Range"},
    ),
    "offsets from 1": (lambda q: ok({"data": part(int(q["offset"]) - 1)}), {"type": "offset", "start": 1}),
    "the empty last page repeats its cursor": (
        lambda q: ok({"data": part(at := q.get("cursor", 0)), "next": min(int(at) + 2, 5)}),
        cursor(),
    ),
    "the last page repeats its cursor": (by_cursor(last=4), cursor()),
    "the empty last page repeats its address": (
        lambda q: ok({"data": part(at := q.get("at", 0)), "next": f"?at={min(int(at) + 2, 5)}"}),
        {"next_path": "next"},
    ),
    "an empty page has a cursor": (
        lambda q: ok({"data": ALL} if q else {"data": [], "next": "b"}),
        cursor(),
    ),
    "cursors without end": (
        lambda q: ok({"data": part(at := q.get("cursor", 0)), "next": int(at) + 2}),
        cursor(end_at_empty_page=True),
    ),
    "a cursor for the end": (by_cursor(last=-1), cursor(end_cursor=-1)),
    "a flag for the end": (
        lambda q: ok({"data": part(at := q.get("cursor", 0)), "next": after(at, "stale"), "done": not after(at)}),
        cursor(is_last_path="done"),
    ),
    "after the last id": (lambda q: ok({"data": part(int(q.get("cursor", -1)) + 1)}), cursor(next_path="data[-1].id")),
    "after an id of 0": (
        lambda q: ok({"data": part(int(q.get("cursor", -1)) + 1)[:1]}),
        cursor(next_path="$.data[-1:].id"),
    ),
    "from the last id": (lambda q: ok({"data": part(q.get("cursor", 0))}), cursor(next_path="data[-1].id")),
    "a cursor in a header": (
        lambda q: ok({"data": part(at := q.get("cursor", 0))}, X_Next=after(at, "null")),
        cursor(next_path="header:X-Next"),
    ),
    "all, as was said": (lambda q: ok({"data": ALL, "status": "fine"}), "none"),
    "one page without a cursor": (lambda q: ok({"data": ALL, "kind": "list"}), cursor(next_is_optional=True)),
    "one page with its total": (lambda q: ok({"data": ALL, "total": 5}), cursor(total_path="total")),
    "no error": (by_cursor(error={"code": "ok"}, errors=[]), cursor()),
    "nothing beside the records": (lambda q: ok({"data": ALL, "next": None, "meta": {}}, X_Request_Id="a"), {}),
}


@pytest.mark.parametrize("name", SERVICES)
def test_all_rows_load_once(home, serve, name):
    answer, paging = SERVICES[name]
    url, calls = serve(answer)
    job(home, url, paging=paging, **IN_DATA)
    assert_all_loaded(home)
    assert len(calls) <= 6


@pytest.mark.parametrize(
    ("body", "paging"),
    [
        ('{"query": "q", "variables": {"after": null}}', cursor(parameter="variables.after")),
        ('{"query": "q"}', cursor(parameter="variables.after", send_in="body")),
    ],
)
def test_a_cursor_in_the_body_keeps_its_type(home, serve, body, paging):
    def answer(query):
        sent = json.loads(calls[-1].body)
        assert (query, sent["query"]) == ({}, "q")
        (start,) = sent.get("variables", {}).get("after") or [0]
        return ok({"data": ALL[start : start + 2], "next": after(start) and [after(start)]})

    url, calls = serve(answer)
    job(home, url, http_method="post", body=body, paging=paging, **IN_DATA)
    assert_all_loaded(home)


def test_a_cursor_that_stays_the_same_while_the_service_moves_on(home, serve):
    starts = itertools.count(0, 2)
    job(home, serve(lambda _: ok({"data": part(next(starts)), "next": "scroll"}))[0], paging=cursor(), **IN_DATA)
    assert_all_loaded(home)


def test_a_position_in_a_header(home, serve):
    url, calls = serve(lambda _: ok(part(calls[-1].headers["X-From"])))
    job(home, url, paging={"type": "offset", "parameter": "X-From", "send_in": "header"})
    assert_all_loaded(home)


def test_a_position_in_the_path(home, serve):
    url, calls = serve(lambda _: ok(page({"page": calls[-1].path.removeprefix("/orders/")})))
    job(home, url, uri="orders/{page}", paging="page")
    assert_all_loaded(home)


def test_the_last_id_of_a_bare_list(home, serve):
    job(home, serve(lambda q: ok(part(int(q.get("cursor", -1)) + 1)))[0], paging=cursor(next_path="[-1].id"))
    assert_all_loaded(home)


@pytest.mark.parametrize(
    ("beside", "headers", "named"),
    [
        ({"offset": "itr8"}, {}, "offset"),
        ({"continuationToken": "b"}, {}, "continuationToken"),
        ({"total": 3}, {}, "total"),
        ({"meta": {"total_pages": 2}}, {}, "meta.total_pages"),
        ({"done": False}, {}, "done"),
        ({"weiter": ["b"]}, {}, "weiter"),
        ({"_links": {"next": {"href": "/more"}}}, {}, "_links.next.href"),
        ({"@odata.nextLink": "/more"}, {}, '"@odata.nextLink"'),
        ({}, {"X-WP-TotalPages": "2"}, "header:X-WP-TotalPages"),
        ({}, {"Content-Range": "0-1/5"}, "header:Content-Range"),
    ],
)
def test_anything_beside_the_records_needs_paging(home, serve, beside, headers, named):
    job(home, serve(lambda _: (200, {"data": ALL[:2], **beside}, headers))[0], **IN_DATA)
    home.fails(f"Beside its records it holds {named}.")


def test_what_stands_before_the_records_in_a_list_needs_paging(home, serve):
    job(home, serve(lambda _: ok([{"pages": 3}, ALL[:2]]))[0], format_properties={"root_path": "[1]"})
    home.fails("pages")


def failing_at_page_2(answer):
    return lambda q: ok(answer if q["page"] == "2" else {"data": page(q), "message": "All is well"})


TICKS = itertools.count()
INCOMPLETE = {
    "a misspelt path": (by_cursor(), cursor(next_path="nxet"), "next_path: next"),
    "a path one level off": (by_cursor(), cursor(next_path="meta.next"), "next_path: next"),
    "no Link header": (by_cursor(), "link", "next_path: next"),
    "a misspelt id": (by_cursor(), cursor(next_path="data[-1].key"), "has no"),
    "a misspelt total": (by_cursor(), cursor(total_path="totl"), "no 'totl'"),
    "more, but no cursor": (by_cursor(more=True), cursor(has_more_path="more"), "but not where"),
    "fewer than the total": (by_cursor(total=7), cursor(total_path="total"), "7 records, but gave 5"),
    "an ignored cursor": (lambda q: ok({"data": ALL, "next": next(TICKS) + 1}), cursor(), "send_in"),
    "a limit on depth": (lambda q: ok({"data": part(min(int(q["offset"]), 2))}), "offset", "Page 3 repeats"),
    "a refusal on the way": (lambda q: (400, "", {}) if q["page"] == "2" else ok({"data": page(q)}), "page", "400"),
    "offsets from 1": (lambda q: ok({"data": part(int(q["offset"]) - 1)}), "offset", "paging.start"),
    "records that change with each call": (
        lambda q: ok({"data": [record | {"at": next(TICKS)} for record in page(q)]}),
        "page",
        "paging.start",
    ),
    "page 0 is down": (lambda q: (503, "", {}) if q["page"] == "0" else ok({"data": page(q, 0)}), "page", "503"),
    "an error in place of the list": (failing_at_page_2({"code": 429}), "page", "429"),
    "an error beside an empty list": (failing_at_page_2({"data": [], "message": "Slow down"}), "page", "Slow down"),
    "an error beside some records": (by_cursor(errors=["timeout"]), cursor(), "timeout"),
    "an error at once": (lambda q: ok({"ok": False, "data": None}), cursor(), "false"),
    "records elsewhere": (lambda q: ok({"items": ALL}), "none", "root_path"),
}


@pytest.mark.parametrize("name", INCOMPLETE)
def test_a_read_that_may_be_incomplete_fails(home, serve, name):
    answer, paging, message = INCOMPLETE[name]
    job(home, serve(answer)[0], paging=paging, **IN_DATA)
    home.fails(message)


def test_a_path_that_no_answer_has_shown_is_a_warning(home, serve):
    job(home, serve(lambda _: ok({"data": ALL, "kind": "list"}))[0], paging=cursor(), **IN_DATA)
    assert [(run.status, "next_is_optional" in run.message) for run in [home.run()]] == [("WARNING", True)]


@pytest.mark.parametrize(
    ("answer", "properties", "message"),
    [
        ({"message": "Invalid key"}, {}, "Invalid key"),
        ({"message": "Invalid key"}, {"paging": cursor()}, "Invalid key"),
        ({"error": "quota"}, {"paging": "none"}, "quota"),
        ({"fault": "quota"}, {"paging": "none", "error_path": "fault"}, "quota"),
        ({"items": ALL[:2], "total": 5}, {}, "root_path"),
        (b"<html><body>Sign in</body></html>", {}, "not JSON"),
        (b"<!DOCTYPE html>\n<p>Sign in</p>", {"format": "delimited"}, "Sign in"),
        ({"Note": "Too many calls"}, {"format": "delimited"}, "Too many calls"),
        (
            b"<a><row id='1'/><marker>b</marker></a>",
            {"format": "xml", "format_properties": {"row_tag": "row"}},
            "marker",
        ),
    ],
)
def test_a_first_answer_that_is_not_just_records_fails(home, serve, answer, properties, message):
    job(home, serve(lambda _: ok(answer))[0], **properties)
    home.fails(message)


@pytest.mark.parametrize(
    ("answer", "properties"),
    [
        ({"id": 1}, {"paging": "none"}),
        ({"id": 1, "error": "of another system"}, {"paging": "none", "error_path": []}),
        (b'{"id": 1}\n', {"format_properties": {"multiline": False}}),
        (b"id\n1\n", {"format": "delimited"}),
        (b"<a><row><id>1</id></row></a>", {"format": "xml", "format_properties": {"row_tag": "row"}}),
    ],
)
def test_one_record(home, serve, answer, properties):
    job(home, serve(lambda _: ok(answer))[0], **properties)
    assert home.run().inserted == 1


def links(query):
    start = query.get("at", 0)
    following = [{"rel": "next", "href": f"?at={after(start)}"}] * bool(after(start))
    return ok({"data": part(start), "links": [{"rel": "self", "href": "?"}, *following]})


@pytest.mark.parametrize("path", ["links[rel=next].href", "$.links[?(@.rel == 'next')].href"])
@pytest.mark.parametrize("first", [0, 4])
def test_the_next_address_in_a_list_of_links(home, serve, path, first):
    job(home, serve(links)[0], paging={"next_path": path}, parameters={"at": first}, **IN_DATA)
    assert (home.run().status, home.rows()) == ("SUCCESS", [(n,) for n in range(first, 5)])


def test_a_key_with_a_dot_and_an_address_that_lacks_the_api_key(home, serve):
    def answer(query):
        start = query.get("at", 0)
        following = {"@odata.nextLink": f"?at={after(start)}"} if after(start) else {}
        return ok({"data": part(start), **following}) if query.get("key") == "k" else (401, "", {})

    paging = {"next_path": "@odata.nextLink", "keep_parameters": "key"}
    job(home, serve(answer)[0], paging=paging, parameters={"key": "k"}, **IN_DATA)
    assert_all_loaded(home)


def test_a_kept_parameter_goes_to_no_other_host(home, serve):
    elsewhere, calls = serve(lambda query: ok(ALL[2:]))
    url, _ = serve(lambda query: ok(ALL[:2], Link=f'<{elsewhere}/more>; rel="next"'))
    job(home, url, paging={"keep_parameters": "key"}, parameters={"key": "k"})
    assert_all_loaded(home)
    assert [call.path for call in calls] == ["/more"]


def test_a_cursor_in_several_parts(home, serve):
    def answer(query):
        start = int(query.get("block", 0)) + int(query.get("index", 0))
        return ok({"data": part(start), "next": after(start) and {"block": start, "index": 2}})

    job(home, serve(answer)[0], paging=cursor(), **IN_DATA)
    assert_all_loaded(home)


def test_a_position_inside_a_parameter(home, serve):
    url, _ = serve(lambda query: ok(part(int(query["q"].split()[-1]) - 1)))
    job(home, url, paging={"type": "offset", "start": 1}, parameters={"q": "SELECT * FROM a STARTPOSITION {offset}"})
    assert_all_loaded(home)


@pytest.mark.parametrize("paging", [cursor(), "page", "offset"])
def test_a_post_whose_position_belongs_in_the_body(home, serve, paging):
    def answer(query):
        sent = json.loads(calls[-1].body)
        start = sent.get("cursor", 0) + sent.get("offset", 0) + 2 * sent.get("page", 0)
        return ok({"data": part(start), "next": after(start)})

    url, calls = serve(answer)
    job(home, url, http_method="post", body='{"limit": 2}', paging=paging, **IN_DATA)
    assert_all_loaded(home)


def test_offsets_that_count_records_which_are_left_out(home, serve):
    stored = [*ALL[:3], None, None, *ALL[3:]]
    url, _ = serve(lambda query: ok([record for record in stored[int(query["offset"]) :][:3] if record]))
    job(home, url, paging="offset")
    home.fails("offset_step")
    job(home, url, paging={"type": "offset", "offset_step": 3})
    assert_all_loaded(home)


def test_an_error_in_a_bare_list(home, serve):
    job(home, serve(lambda query: ok([{"errorCode": "INVALID_SESSION"}]))[0], error_path="[0].errorCode")
    home.fails("INVALID_SESSION")
