"""Finds the parameters that a job or group refers to, without running it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from guzzle_magic.authoring.editing.password_placeholders import MaskedValues
from guzzle_magic.authoring.editing.written_secrets import HomeSecrets
from guzzle_magic.config import secrets
from guzzle_magic.config.home import SUFFIXES, Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.secret_fields import SecretSearch, is_secret_key
from guzzle_magic.config.settings import Environment
from guzzle_magic.config.validation import NeedsParameters
from guzzle_magic.errors import GuzzleError
from guzzle_magic.orchestration.batch_contexts import batch_config, split_names

ALWAYS_SET = {"environment", "job_config_name", "job_instance_id", "batch_id", "stage_id", "job_group", "stage"}
# Matches the parts of a job's text that decide its parameters: references, endpoints and imports.
_RELEVANT_TEXT = re.compile(rb"#.*\$\{.*|\\?\$\{[^}]*\}|endpoint\W+[^,}\n]*|import(?s:.*)")
_NAME = re.compile(r"""'[^']*'|"[^"]*"|\b([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)\b(?!\s*\()""")


@dataclass(frozen=True)
class NeededParameter:
    name: str
    default: str | None
    """The environment's value, as it is written there."""
    is_secret: bool


def needed_parameters(home: Home, kind: str, name: str, given: Mapping[str, str]) -> list[NeededParameter]:
    """`given` may name the environment, and a stage's context."""
    environment = Environment()
    with suppress(GuzzleError):  # With no environment chosen there are no defaults, and still the same names.
        environment = home.environment(given.get("environment"))[1]
    search = _Search(home, environment)
    found: Iterable[str]
    found = search.stages(name, given) if kind == "stage" else search.job(name) if kind == "job" else search.group(name)
    names, used_as_secrets = list(dict.fromkeys(found)), HomeSecrets(home).parameters
    hidden = MaskedValues(
        {"custom_parameters": environment.custom_parameters}, SecretSearch(Environment, used_as_secrets)
    )
    defaults = hidden.values["custom_parameters"]
    for known in names:  # A default may refer to further parameters, which join the end of the list.
        names += [further for further in dict.fromkeys(_names_in(defaults.get(known, ""))) if further not in names]
    return [
        NeededParameter(known, defaults.get(known), known in used_as_secrets or is_secret_key(known)) for known in names
    ]


class _Search:
    def __init__(self, home: Home, environment: Environment) -> None:
        self._home, self._mapping = home, environment.endpoint_mapping
        self._functions_have_parameters = any(b"${" in path.read_bytes() for path in home.function_files)
        self._of_jobs: dict[tuple[object, ...], list[str]] = {}

    def job(self, name: str) -> list[str]:
        """The job's parameters. Parsing is slow, so jobs with the same references share one result."""
        from guzzle_magic.jobs.job_files import job_document

        path = self._home.path_of(Folder.JOB, name)
        is_told_by_text = path and path.suffix in SUFFIXES and path.exists() and not self._functions_have_parameters
        cache_key = tuple(_RELEVANT_TEXT.findall(path.read_bytes())) if path and is_told_by_text else (name,)
        if cache_key not in self._of_jobs:
            job = job_document(self._home, name)
            endpoints = (text for key, text in _texts(job) if key == "endpoint")
            self._of_jobs[cache_key] = [
                *_names_in(job),
                *(found for each in endpoints for found in self._endpoint(each)),
            ]
        return self._of_jobs[cache_key]

    def group(self, name: str) -> Iterator[str]:
        from guzzle_magic.orchestration.group_selectors import read_group

        group = self._home.document(Folder.JOB_GROUP, name)
        yield from _names_in(group)
        with suppress(NeedsParameters):  # Its entries cannot be read until those have values.
            for job, entry in read_group(self._home, group, ReadContext(), {}).entries:
                if "{" not in job:
                    yield from (found for found in self.job(job) if found not in entry.job_parameters)

    def stages(self, names: str, given: Mapping[str, str]) -> Iterator[str]:
        context = batch_config(self._home, ReadContext()).only_match(given)
        groups = (group for stage in context.stages if stage.name in split_names(names) for group in stage.job_groups)
        found = (name for group in dict.fromkeys(groups) for name in self.group(group))
        return (name for name in found if name not in (*context.context, "business_date"))

    def _endpoint(self, name: str) -> Iterator[str]:
        physical = self._mapping[name].physical_endpoint if name in self._mapping else name
        with suppress(GuzzleError):
            yield from _names_in(self._home.document(Folder.PHYSICAL_ENDPOINT, physical))


def _names_in(value: Any) -> Iterator[str]:
    for key, text in _texts(value):
        for expression in () if key == "code" else secrets.expressions_in(text):  # Python has no references.
            if not expression.startswith(secrets.PREFIXES):
                names = [expression] if re.fullmatch(r"[\w.-]+", expression) else _NAME.findall(expression)
                yield from (n for n in names if n and n not in ALWAYS_SET and not n.startswith("endpoint."))


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    else:
        for own_key, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from _texts(item, own_key)
