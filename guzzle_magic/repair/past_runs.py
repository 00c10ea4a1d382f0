"""Rebuilds a past run's parameters, endpoints and job."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.home import Home
from guzzle_magic.config.parameters import Layer
from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.jobs.base import Job
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.context import RunContext
from guzzle_magic.orchestration.parent_runs import with_descendants
from guzzle_magic.repository.records import Run
from guzzle_magic.repository.store import Store
from guzzle_magic.runtime.scope import Scope


class PastRuns:
    def __init__(self, home: Home, repository: Store) -> None:
        self.home, self.repository = home, repository
        self._scopes: dict[int, Scope] = {}

    def runs_of(self, run_or_batch_id: int) -> list[Run]:
        """A run with those inside it, or all of a batch's runs."""
        if run := self.repository.run(run_or_batch_id):
            return [each for _, each in with_descendants(self.repository, run)]
        if self.repository.batch(run_or_batch_id) is None:
            raise UsageError(f"There is no run or batch {run_or_batch_id}.", cure="`runs` and `batches` list them.")
        return self.repository.runs_of_batches([run_or_batch_id])

    def scope(self, run: Run) -> Scope:
        """A scope with the run's own parameters, so that table names resolve as they did then."""
        if (run_id := run.job_instance_id) not in self._scopes:
            from_files, typed = self.repository.run_layers(run_id)
            # A REST run may have been refused for its parameters. Those restrictions must still apply.
            home = replace(self.home, is_served=run.is_served and not run.status.is_done)
            own = Layer("", {"job_instance_id": str(run_id)})
            arguments = {**typed.values, "environment": run.environment, "business_date": date_text(run.business_date)}
            self._scopes[run_id] = Scope(home, arguments, given=(own, from_files))
        return self._scopes[run_id]

    def job(self, run: Run) -> Job:
        """The job's current definition, with the run's parameters."""
        return read_job(job_document(self.home, self.home.present_name(run.name)), self.scope(run).reading)

    def job_if_readable(self, run: Run) -> Job | None:
        with suppress(GuzzleError):
            return self.job(run)
        return None

    def context(self, context: RunContext, run: Run) -> RunContext:
        scope = self.scope(run)
        return replace(context, parameters=scope.parameters, datastore=scope.datastore)
