import json
import shutil
import ssl
import subprocess
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from guzzle_magic import GuzzleError
from guzzle_magic.config.settings import Webhook
from guzzle_magic.repository.records import Batch, Run, Status, new_id
from guzzle_magic.runtime.notifications.deadlines import check_deadlines
from guzzle_magic.runtime.notifications.delivery import Notification, payload
from guzzle_magic.runtime.session import Session
from support.batches import PATIENCE, contexts, failure, group
from support.loopback import reserved_port, serving
from support.programs import require

pytestmark = pytest.mark.slow


@pytest.fixture
def hook():
    statuses = []
    with serving(lambda request: (statuses.pop(0) if statuses else 200, {})) as (url, requests):
        yield url, requests, statuses


def with_bad_row(home, **sections):
    home.ingestion({"id": "int"}, **sections)
    home.file("a.csv", "id\n1\nAlice\n")


def test_a_failure_is_posted_without_its_rows_or_secrets(home, hook, monkeypatch):
    url, requests, _ = hook
    monkeypatch.setenv("HOOK", f"{url}/T0KEN")
    monkeypatch.setenv("KEY", "s3cret-key")
    home.conf("guzzle", {"notify": [{"webhook": {"url": "${env:HOOK}", "headers": {"X-Key": "${env:KEY}"}}}]})
    with_bad_row(home)
    with pytest.raises(GuzzleError):
        home.guzzle.preview_job("job")
    run = home.fails("Alice", business_date="2024-03-01", environment="<!here>", customer="Bob").result
    [request] = requests
    assert (request.path, request.headers["X-Key"]) == ("/T0KEN", "s3cret-key")
    assert request.body["text"] == (
        "job FAILED in &lt;!here&gt;\nBusiness date 2024-03-01 00:00:00: 2 read, 1 rejected.\n"
        f"`guzzle runs {run.job_instance_id}` tells why."
    )
    assert (request.body["event"], request.body["job_instance_id"]) == ("failure", run.job_instance_id)
    assert not [word for word in ("Alice", "Bob", "s3cret", "T0KEN") if word in json.dumps(request.body)]


def test_entries_choose_by_outcome_name_and_environment(home, hook):
    url, requests, _ = hook
    entries = {
        "default": {},
        "warnings": {"on": "warning"},
        "named": {"on": ["failure", "warning"], "names": "j*", "environments": ["prod"]},
        "other_name": {"on": "warning", "names": "x*"},
        "other_environment": {"on": "warning", "environments": "dev"},
    }
    home.conf("guzzle", {"notify": [{"webhook": f"{url}/{name}", **entry} for name, entry in entries.items()]})
    with_bad_row(home, reject={})
    assert [home.run(environment="prod").status for _ in range(2)] == ["WARNING", "SUCCESS"]
    assert [(request.path, request.body["event"]) for request in requests] == [
        ("/warnings", "warning"),
        ("/named", "warning"),
    ]


def test_a_partial_group_gives_one_notice_that_names_its_failed_jobs_but_not_their_parameters(home, hook):
    url, requests, _ = hook
    home.conf("guzzle", {"notify": [{"webhook": url}]})
    home.processing("append", sql="SELECT CAST('${v}' AS int) AS id")
    entries = [{"job": {"job_parameters": {"v": v}}} for v in ("1", "Alice", "Bob")]
    home.conf("default/batch-config/job-groups/night", {"jobs": entries})
    home.guzzle.command("run", "job_group", "night", "guzzle.job_group.partial=true")
    [request] = requests
    assert (request.body["event"], request.body["name"], request.body["status"]) == ("failure", "night", "WARNING")
    assert "Jobs: job FAILED, job FAILED." in request.body["text"] and "Alice" not in json.dumps(request.body)


def test_a_notice_of_stages_names_the_date_that_failed(home, hook):
    url, requests, _ = hook
    home.conf("guzzle", {"notify": [{"webhook": url}]})
    with_bad_row(home)
    group(home, "night", ["job"])
    contexts(home, {"context": {"system": "shop"}, "stages": [{"name": "STG", "job_groups": "night"}]})
    home.guzzle.init_batch(business_date="2024-03-01")
    failure(home.guzzle.run_stage)
    [request] = requests
    assert request.body["business_date"] == "2024-03-01 00:00:00" and "Jobs: job FAILED." in request.body["text"]


def test_a_busy_webhook_is_tried_again_and_a_refusal_is_noted_with_the_run(home, hook):
    url, requests, statuses = hook
    closed = f"http://127.0.0.1:{reserved_port()}/T0KEN"
    hooks = (url, f"{url}/T0KEN", "${env:UNSET_HOOK}", closed)
    home.conf("guzzle", {"notify": [{"webhook": address, "on": "warning"} for address in hooks]})
    statuses += [503, 200, 404]
    with_bad_row(home, reject={})
    run = home.run()
    assert (run.status, len(requests)) == ("WARNING", 3)
    stored = str(home.guzzle.command("runs", run.job_instance_id))
    assert "Entry 1" not in stored and "T0KEN" not in stored
    for note in ("2 of notify was not reached: The webhook answered 404", "UNSET_HOOK is not set", "ConnectionError"):
        assert note in stored


def test_teams_gets_an_adaptive_card_whose_text_stays_text(home, hook):
    url, requests, _ = hook
    home.conf("guzzle", {"notify": [{"webhook": {"url": url, "teams": True}}]})
    home.processing("append", name="[a](b)", sql="SELECT 1 / 0 AS n")
    home.fails(name="[a](b)")
    (attachment,) = requests[0].body["attachments"]
    assert (requests[0].body["type"], attachment["contentType"]) == (
        "message",
        "application/vnd.microsoft.card.adaptive",
    )
    card = attachment["content"]
    assert card["type"] == "AdaptiveCard" and {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert "[a](b)" in card["body"][0]["inlines"][0]["text"]


@pytest.mark.parametrize(
    ("host", "has_card"),
    [
        ("prod-1.westus.logic.azure.com:443", True),
        ("a.b.environment.api.powerplatform.com", True),
        ("chat.example", False),
    ],
)
def test_a_teams_workflow_is_known_by_its_host(host, has_card):
    url = f"https://{host}/workflows/1?sig=x"
    assert ("attachments" in payload(Webhook(url="${env:HOOK}"), url, Notification("test", "Hello", ""))) == has_card


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def mail_server():
    started = []

    def start(**options):
        started.append(Controller(Mailbox(), "127.0.0.1", reserved_port(), ready_timeout=PATIENCE, **options))
        started[-1].start()
        settings = {"host": "127.0.0.1", "port": started[-1].port, "from": "etl@example.com"}
        return settings | {"to": ["a@example.com", "b@example.com"]}, started[-1].handler

    yield start
    for controller in started:
        controller.stop()


def test_a_failure_is_mailed_and_a_line_break_adds_no_header(home, mail_server):
    email, mailbox = mail_server()
    home.conf("guzzle", {"notify": [{"email": email | {"security": "none"}}, {"email": email}]})
    with_bad_row(home)
    home.fails("Entry 2 of notify was not reached: SMTPNotSupportedError", environment="prod\nBcc: c@example.com")
    [(recipients, message)] = mailbox
    assert (recipients, message["Subject"]) == (email["to"], "job FAILED in prod Bcc: c@example.com")
    assert "1 rejected" in message.get_content() and "Alice" not in message.as_string()


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_a_password_goes_only_to_a_trusted_server(home, mail_server, tmp_path, monkeypatch, security):
    require(shutil.which("openssl"), "mail", "openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    make += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls, logins = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    tls.load_cert_chain(certificate, key)
    email, mailbox = mail_server(
        **{"tls_context" if security == "starttls" else "ssl_context": tls},
        auth_require_tls=False,
        authenticator=lambda *call: logins.append(call[-1].password) or AuthResult(success=True),
    )
    monkeypatch.setenv("SMTP", "open sesame")
    home.conf(
        "guzzle", {"notify": [{"email": email | {"security": security, "username": "etl", "password": "${env:SMTP}"}}]}
    )
    with pytest.raises(GuzzleError, match="not delivered: SSLCertVerificationError"):
        home.guzzle.command("notify", "test")
    assert not logins
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    home.guzzle.command("notify", "test")
    assert (logins, mailbox[0][1]["Subject"]) == ([b"open sesame"], "Test notice from home")


def outcomes(home, now):
    session = Session(home.root)
    moment = datetime.fromisoformat(now).replace(tzinfo=UTC)
    return [finding.outcome for finding in check_deadlines(session.home, session.repository, None, moment)]


def record(home, ended, status="SUCCESS", module="job_group", **fields):
    repository, end = Session(home.root).repository, datetime.fromisoformat(ended)
    run = Run(new_id(), "night", module, "prod", end, end - timedelta(hours=3), Status(status), end, **fields)
    repository.finish_run(run)


@pytest.fixture
def deadline(home, hook):
    """6:30 in Paris is 5:30 UTC in the first week of March 2024, whose Monday is the 4th."""
    home.conf("instance/environments/prod", {"timezone": "Europe/Paris"})
    return lambda **keys: home.conf("guzzle", {"notify": [{"webhook": hook[0], "deadlines": [{"by": "6:30", **keys}]}]})


@pytest.mark.parametrize(
    ("keys", "ended", "status", "outcome"),
    [
        ({}, "2024-03-04 05:30", "WARNING", "met"),
        ({}, "2024-03-03 23:00", "SUCCESS", "met"),
        ({}, "2024-03-04 05:31", "SUCCESS", "missed, told"),
        ({}, "2024-03-04 05:00", "FAILED", "missed, told"),
        ({}, "2024-03-03 22:59", "SUCCESS", "missed, told"),
        ({"after": "22:00"}, "2024-03-03 21:00", "SUCCESS", "met"),
        ({"days": "Fri"}, "2024-03-01 05:00", "SUCCESS", "met"),
    ],
)
def test_a_deadline_is_met_by_a_run_that_ends_well_in_its_window(home, deadline, keys, ended, status, outcome):
    deadline(job_group="night", **keys)
    record(home, ended, status)
    assert outcomes(home, "2024-03-04 06:00") == [outcome]


def test_each_miss_is_told_once_and_only_when_delivered(home, hook, deadline):
    _, requests, statuses = hook
    deadline(job="night")
    record(home, "2024-03-04 05:00", module="job_group")
    statuses.append(400)
    looks = ["2024-03-04 05:31", "2024-03-04 05:32", "2024-03-05 05:29", "2024-03-05 05:30"]
    told = ["missed, not told", "missed, told", "missed, told before", "missed, told"]
    assert [outcomes(home, now)[0] for now in looks] == told
    assert [request.body["due"] for request in requests[1:]] == [f"2024-03-0{day}T06:30:00+01:00" for day in (4, 5)]
    assert home.guzzle.command("notify", "deadlines").to_json()[0]["outcome"] == "missed, told"


def test_a_stage_counts_only_in_its_context(home, deadline):
    deadline(stage="night", context={"system": "shop"})
    batches = [Batch(n, "prod", {"system": name}, datetime(2024, 3, 4), {}) for n, name in enumerate(["erp", "shop"])]
    Session(home.root).repository.save_batches(batches)
    for batch_id, outcome in enumerate(["missed, told", "met"]):
        record(home, "2024-03-04 05:00", module="stage", batch_id=batch_id)
        assert outcomes(home, "2024-03-04 06:00") == [outcome]


def test_a_replay_does_not_make_a_met_deadline_a_missed_one(home, deadline):
    deadline(job_group="night")
    record(home, "2024-03-04 05:00", "UNDONE")
    record(home, "2024-03-04 12:00", module="replay")
    assert outcomes(home, "2024-03-04 13:00") == ["met"]
    record(home, "2024-03-05 05:00", "UNDONE")
    assert outcomes(home, "2024-03-05 06:00") == ["missed, told"]


def test_a_group_that_cannot_be_planned_is_recorded_and_posted(home, hook):
    url, requests, _ = hook
    home.conf("guzzle", {"notify": [{"webhook": {"url": url}}]})
    group(home, "g", [{"#{job}": {"for_each": {"endpoint": "lake", "sql": "SELECT * FROM gone"}}}])
    assert "gone" in str(failure(home.guzzle.run_job_group, "g"))
    assert [request.body["event"] for request in requests] == ["failure"]
    assert [(run["name"], run["status"]) for run in home.guzzle.command("runs").to_json()] == [("g", "FAILED")]
