"""Builds the SDK's client for a target's host, with credentials that were meant for that host."""

from __future__ import annotations

import configparser
import os
from pathlib import Path
from urllib.parse import urlsplit

import requests
from databricks.sdk import WorkspaceClient
from databricks.sdk.version import __version__ as sdk_version

from guzzle_magic.errors import ConfigError, GuzzleError, listing, nearest
from guzzle_magic.system.databricks_waits import StoppableClock

RETRY_SECONDS = 120
OLDEST_SDK = "0.113"
"""Older ones, such as Databricks' own computes have, cannot delete a pipeline and keep its tables."""


def connect(host: str, profile: str | None, clock: StoppableClock) -> WorkspaceClient:
    if _numbers(sdk_version) < _numbers(OLDEST_SDK):
        raise GuzzleError(
            f"Publishing needs databricks-sdk {OLDEST_SDK} or later, and this is {sdk_version}.",
            cure=f"Run pip install 'databricks-sdk>={OLDEST_SDK}'. Where the compute pins it, publish from elsewhere.",
        )
    host = host if "://" in host else f"https://{host}"
    profile = _profile_for(host, profile or os.environ.get("DATABRICKS_CONFIG_PROFILE"))
    clock.stoppable(_check_reachable)(host)
    try:
        config = clock.config(host=host, profile=profile, retry_timeout_seconds=RETRY_SECONDS)
    except ValueError as error:
        raise ConfigError(
            f"There are no credentials for {host}. {str(error).partition(' Config:')[0]}",
            cure="Set DATABRICKS_TOKEN, or add a profile for this host to ~/.databrickscfg.",
        ) from error
    # A Databricks notebook's own credentials bring their own host.
    _require_same(config.host, host, "This notebook's credentials are")
    return clock.client(config)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _profile_for(host: str, asked: str | None) -> str | None:
    hosts = _profile_hosts()
    # The SDK lets these variables outrank a profile, so their token would be sent in any case.
    if (other := os.environ.get("DATABRICKS_HOST")) and os.environ.keys() & {
        "DATABRICKS_TOKEN",
        "DATABRICKS_CLIENT_SECRET",
    }:
        _require_same(other, host, "DATABRICKS_HOST and the credentials beside it are")
    if asked:
        if asked not in hosts:
            raise ConfigError(f"There is no Databricks profile '{asked}'.", cure=nearest(asked, hosts))
        _require_same(hosts[asked] or host, host, f"The profile '{asked}' is")
        return asked
    if os.environ.keys() & {"DATABRICKS_TOKEN", "DATABRICKS_CLIENT_ID"}:
        return None
    matching = [name for name, other in hosts.items() if other and _site(other) == _site(host)]
    if len(matching) > 1:
        raise ConfigError(f"The profiles {listing(matching)} are all for {host}.", cure="Choose one with --profile.")
    return next(iter(matching), None)


def _profile_hosts() -> dict[str, str | None]:
    path = Path(os.environ.get("DATABRICKS_CONFIG_FILE") or "~/.databrickscfg").expanduser()
    # To the SDK, DEFAULT is a profile like any other, from which nothing is inherited.
    profiles = configparser.ConfigParser(default_section="", interpolation=None)
    try:
        profiles.read(path)
    except (configparser.Error, UnicodeError) as error:
        raise ConfigError(f"The file cannot be read: {type(error).__name__}.", where=str(path)) from error
    return {name: profiles[name].get("host") for name in profiles.sections()}


def _site(host: str) -> str:
    return urlsplit(host if "://" in host else f"https://{host}").netloc.lower().removesuffix(":443")


def _require_same(found: str, wanted: str, subject: str) -> None:
    if _site(found) != _site(wanted):
        raise ConfigError(f"{subject} for {found}, but the target is {wanted}.", cure="Use credentials for the target.")


def _check_reachable(host: str) -> None:
    """The SDK would retry a misspelt host for minutes."""
    try:
        requests.head(host, timeout=20, allow_redirects=False)
    except (OSError, ValueError) as error:
        raise GuzzleError(
            f"The workspace does not answer ({type(error).__name__}).", where=host, cure="Check workspace_host."
        ) from error
