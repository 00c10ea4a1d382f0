"""Each way to sign in, with dummy credentials and a token service on loopback."""

import json
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from guzzle_magic import GuzzleError
from guzzle_magic.tail.google import Google
from support.loopback import serving
from support.tailing import lines

pytestmark = pytest.mark.slow


@pytest.fixture
def assertions():
    return []


@pytest.fixture
def token_uri(assertions):
    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            assertions.append(form.get("assertion"))
            token = {"access_token": form["grant_type"].rpartition(":")[2], "refresh_token": "r", "expires_in": 3600}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(token).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Tokens) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.fixture
def key_file(tmp_path, token_uri):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "of-the-key", "client_email": "dummy@example.invalid"}
    (path := tmp_path / "gcloud/key.json").parent.mkdir()
    path.write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": token_uri}))
    return path


def token_of(google):
    credentials = google.sign_in()
    if not credentials.valid:
        from google.auth.transport.requests import Request

        credentials.refresh(Request(LoopbackOnly()))
    return credentials.token


class LoopbackOnly(requests.Session):
    def request(self, method, url, **options):
        assert urlsplit(url).hostname == "127.0.0.1", url
        return super().request(method, url, **options)


def test_a_key_file_comes_first_and_names_the_project(key_file, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))
    monkeypatch.setenv("GCLOUD_AUTH", "true")
    google = Google(None, "client.json")
    assert (token_of(google), google.project, Google("given", None).project) == ("jwt-bearer", "of-the-key", "given")


def test_a_project_variable_chooses_the_default_credentials(key_file, monkeypatch):
    key_file.rename(key_file.with_name("application_default_credentials.json"))
    monkeypatch.setenv("GCP_PROJECT", "ambient")
    monkeypatch.setenv("GCLOUD_AUTH", "true")
    google = Google(None, None)
    assert (token_of(google), google.project) == ("jwt-bearer", "ambient")


def test_gcloud_gives_its_token_and_project(tmp_path, monkeypatch):
    (program := tmp_path / "gcloud").write_text('#!/bin/sh\necho "$1-answer"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GCLOUD_AUTH", "true")
    google = Google(None, None)
    assert (token_of(google), google.project) == ("auth-answer", "config-answer")


def test_a_browser_login_is_made_once_and_kept_private(tmp_path, token_uri, monkeypatch):
    client = {"client_id": "id", "client_secret": "dummy", "auth_uri": token_uri, "token_uri": token_uri}
    (path := tmp_path / "client.json").write_text(json.dumps({"installed": client}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")
    visits = []

    class Browser:
        def open(self, url, **options):
            visits.append(query := dict(parse_qsl(urlsplit(url).query)))
            answer = {"state": query["state"], "code": "c"}
            threading.Thread(target=requests.get, args=(query["redirect_uri"], answer)).start()

    monkeypatch.setattr("webbrowser.get", lambda name: Browser())
    assert [Google("p", str(path)).sign_in().token for _ in range(2)] == ["authorization_code"] * 2
    assert len(visits) == 1 and "auth/bigquery" in visits[0]["scope"]
    assert [stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / ".secret").iterdir()] == [0o600]


def test_without_credentials_the_ways_in_are_named():
    with pytest.raises(GuzzleError, match=r"no Google Cloud credentials.*GOOGLE_APPLICATION_CREDENTIALS"):
        Google("p", None).sign_in()


def test_a_call_with_auth_bears_a_token_for_its_scopes(home, bq, key_file, assertions, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))
    home.file("a.json", lines((1, "a")))
    (home.root / "body.json").write_text('{"table": "$DestTable"}')
    with serving(lambda request: (200, {})) as (url, calls):
        signed = {"URL": url, "Method": "PUT", "BodyURL": "body.json", "Auth": True, "Scopes": ["only-this"]}
        bq.rule(OnSuccess=[{"Action": "call", "Request": request} for request in (signed, {"URL": url})])()
    assert [(call.method, call.headers.get("authorization"), call.body) for call in calls] == [
        ("PUT", "Bearer jwt-bearer", {"table": "my-project.shop.out"}),
        ("GET", None, None),
    ]
    assert jwt.decode(assertions[-1], verify=False)["scope"] == "only-this"
