"""What jobs, groups and endpoints were called before `config rename`.

A job's name is written into its loads, its table's commits, its rejects and its tombstones, in every environment. So a
rename rewrites none of those. The job goes on recording its state under its first name.
"""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from guzzle_magic.config.model import Model, Names

Renamable = Literal["job", "job_group", "endpoint"]


class FormerNames(Model):
    job: dict[str, Names] = Field({}, description="Each renamed job's earlier names, oldest first.")
    job_group: dict[str, Names] = Field({}, description="The same for groups.")
    endpoint: dict[str, Names] = Field({}, description="The same for endpoints.")

    def all_of(self, kind: Renamable, name: str) -> tuple[str, ...]:
        """The earlier names, and then the present one."""
        return (*getattr(self, kind).get(name, ()), name)

    def first(self, kind: Renamable, name: str) -> str:
        return self.all_of(kind, name)[0]

    def successor(self, kind: Renamable, name: str) -> str | None:
        """The present name of whatever has given this name up."""
        return next((new for new, earlier in getattr(self, kind).items() if name in earlier and new != name), None)
