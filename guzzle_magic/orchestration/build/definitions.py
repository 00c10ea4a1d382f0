"""What a build needs to know of each job's file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from guzzle_magic.config.parameters import Parameters, job_layer
from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.digests import digest
from guzzle_magic.runtime.scope import Scope

Effect = Literal["replace", "view", "append", "merge", "track"]
"""How a run treats stored rows. A job that tracks its files or a watermark can tell by itself what is new."""


class Resource(NamedTuple):
    """A table, or the files that match a pattern."""

    endpoint: str
    name: str
    kind: str = "table"

    @property
    def key(self) -> str:
        """The same in every environment."""
        return f"{self.endpoint}/{self.name.lower() if self.kind == 'table' else self.name}"


@dataclass(frozen=True)
class Definition:
    module: str
    tags: Sequence[str]
    digest: str
    """Of the parsed job, with its functions and parameters filled in."""
    parameters: Mapping[str, str]
    """A digest of the value of each `${...}` that it uses."""
    inputs: Sequence[Resource]
    needs: Sequence[Resource]
    """What must be built first: the inputs, and what its checks and post SQL look up."""
    writes: Sequence[Resource]
    target: Resource | None = None
    effect: Effect = "replace"
    columns: Sequence[str] | None = None
    """The names that its SQL mentions, in lower case. None if it may read any column."""
    always_runs: str = ""
    """Why it is never up to date, if so."""
    descriptions: str = ""
    """Their digest. An edit to them changes the table's comments, and runs nothing."""

    @property
    def accumulates(self) -> bool:
        return self.effect in ("append", "merge", "track")

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Definition:
        lists: dict[str, Any] = {key: [Resource(*one) for one in stored[key]] for key in ("inputs", "needs", "writes")}
        lists["target"] = stored["target"] and Resource(*stored["target"])
        return cls(**stored | lists)


def job_parameters(scope: Scope, name: str) -> Parameters:
    """A run's own id stays 0 here, since a new id is no change to a job."""
    return replace(scope.parameters, layers=[job_layer(name), *scope.parameters.layers])


def value_digests(parameters: Parameters, expressions: Sequence[str]) -> dict[str, str]:
    """Those that have no value are left out."""
    values = {}
    for expression in expressions:
        with suppress(GuzzleError):
            values[expression] = digest(parameters.substitute(f"${{{expression}}}"))
    return values
