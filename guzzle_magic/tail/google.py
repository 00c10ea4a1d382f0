"""Signs in to Google Cloud and makes its clients, when they are first needed."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guzzle_magic.errors import ConfigError, GuzzleError

SCOPES = [
    f"https://www.googleapis.com/auth/{scope}"
    for scope in ("bigquery", "devstorage.full_control", "pubsub", "cloud-platform.read-only", "userinfo.email")
]
PROJECT_VARIABLES = ("GCLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCP_PROJECT")
GCLOUD_TOKEN_MINUTES = 5
_WAYS_IN = (
    "Set GOOGLE_APPLICATION_CREDENTIALS to a key file, GOOGLE_CLOUD_PROJECT to use this machine's identity,"
    " or GCLOUD_AUTH=true to use gcloud's login; or pass -c with an OAuth client file."
    " To load Delta instead, pass --endpoint."
)


class Google:
    def __init__(self, project: str | None, client_file: str | None) -> None:
        self._given_project, self._client_file = project, client_file

    def sign_in(self) -> Any:
        return self._identity[0]

    @cached_property
    def project(self) -> str:
        project = self._given_project or _project_variable() or self._identity[1]
        if not project:
            raise ConfigError("The credentials name no project.", cure="Pass -p PROJECT.")
        return project

    @cached_property
    def bigquery(self) -> Any:
        options = self._client_options("BIGQUERY_EMULATOR_HOST")
        from google.cloud import bigquery

        return bigquery.Client(self.project, **options)

    @cached_property
    def storage(self) -> Any:
        options = self._client_options("STORAGE_EMULATOR_HOST")
        from google.cloud import storage

        return storage.Client(None, **options)

    def session(self, scopes: Sequence[str] = ()) -> Any:
        credentials = self.sign_in()
        from google.auth.transport.requests import AuthorizedSession

        can_rescope = scopes and hasattr(credentials, "with_scopes")
        return AuthorizedSession(credentials.with_scopes(scopes) if can_rescope else credentials)

    def _client_options(self, variable: str) -> dict[str, Any]:
        host = os.environ.get(variable)
        endpoint = {"api_endpoint": host if "://" in host else f"http://{host}"} if host else None
        return {"credentials": self.sign_in(), "client_options": endpoint}

    @cached_property
    def _identity(self) -> tuple[Any, str | None]:
        """The credentials, and the project that they name."""
        if not find_spec("google_auth_oauthlib"):
            cure = "Install them with: pip install 'guzzle-magic[bigquery]'. To load Delta instead, pass --endpoint."
            raise ConfigError("Google's client libraries are not installed.", cure=cure)
        from google import auth
        from google.auth.credentials import AnonymousCredentials

        with explaining():
            if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
                return auth.default(SCOPES)
            if os.environ.get("BIGQUERY_EMULATOR_HOST") and not self._client_file:
                return AnonymousCredentials(), None
            if _project_variable():
                return auth.default(SCOPES)
            if os.environ.get("GCLOUD_AUTH", "").lower() == "true":
                return _gcloud_login(), _gcloud("config", "get-value", "project")
            if self._client_file:
                return _browser_login(Path(self._client_file).expanduser()), None
            if _has_default_login():
                return auth.default(SCOPES)
        raise ConfigError("There are no Google Cloud credentials.", cure=_WAYS_IN)


@contextmanager
def explaining(where: str = "") -> Iterator[None]:
    """Turns the errors of Google's libraries into ours."""
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
    from requests import RequestException

    try:
        yield
    except GoogleAuthError as error:
        raise ConfigError(f"Signing in to Google Cloud failed: {error}", cure=_WAYS_IN) from error
    except (GoogleAPIError, RequestException, DataCorruption, InvalidResponse) as error:
        raise GuzzleError(f"Google Cloud: {getattr(error, 'message', error)}", where=where) from error


def _project_variable() -> str | None:
    return next(filter(None, map(os.environ.get, PROJECT_VARIABLES)), None)


def _has_default_login() -> bool:
    folder = os.environ.get("CLOUDSDK_CONFIG") or Path(os.environ.get("APPDATA", Path.home() / ".config"), "gcloud")
    return Path(folder, "application_default_credentials.json").is_file()


def _gcloud(*words: str) -> str:
    if not (program := shutil.which("gcloud")):
        raise ConfigError("GCLOUD_AUTH is set, but gcloud is not installed.", cure=_WAYS_IN)
    done = subprocess.run([program, *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise ConfigError(f"gcloud failed: {done.stderr.strip()}", cure="Run `gcloud auth login`.")
    return done.stdout.strip()


def _gcloud_login() -> Any:
    from google.oauth2.credentials import Credentials

    def fresh_token(request: object, scopes: object) -> tuple[str, datetime]:
        # gcloud does not say how long its token lasts, so it is asked often.
        expiry = datetime.now(UTC).replace(tzinfo=None) + timedelta(minutes=GCLOUD_TOKEN_MINUTES)
        return _gcloud("auth", "print-access-token"), expiry

    return Credentials(None, refresh_handler=fresh_token)


def _browser_login(client_file: Path) -> Any:
    """Takes BqTail's `{"Id": ..., "Secret": ...}`, or the file that Google's console offers."""
    from google.oauth2.credentials import Credentials
    from google_auth_oauthlib.flow import InstalledAppFlow

    try:
        given = {key.lower(): value for key, value in json.loads(client_file.read_bytes()).items()}
        client = given.get("installed") or {
            "client_id": given["id"],
            "client_secret": given["secret"],
            "auth_uri": "https://accounts.google.com/o/oauth2/auth",
            "token_uri": "https://oauth2.googleapis.com/token",
        }
        name = hashlib.sha256(client["client_id"].encode()).hexdigest()[:16]
    except (OSError, ValueError, KeyError, AttributeError) as error:
        cure = 'It must hold {"Id": "...", "Secret": "..."}.'
        raise ConfigError("The OAuth client file cannot be read.", where=str(client_file), cure=cure) from error
    cache = Path.home() / ".secret" / f"guzzle-tail-{name}.json"
    if cache.is_file():
        return Credentials.from_authorized_user_file(str(cache), SCOPES)
    os.environ.setdefault("OAUTHLIB_RELAX_TOKEN_SCOPE", "1")  # Google adds `openid` to the scopes that it grants.
    credentials = InstalledAppFlow.from_client_config({"installed": client}, SCOPES).run_local_server(port=0)
    cache.parent.mkdir(mode=0o700, exist_ok=True)
    cache.touch(mode=0o600)
    cache.write_text(credentials.to_json())
    return credentials
