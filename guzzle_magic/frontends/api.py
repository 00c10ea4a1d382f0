"""The Python front end."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from guzzle_magic.commands.dispatch import Line, call, call_by_name
from guzzle_magic.config.home import Home
from guzzle_magic.events import Listener, ignore
from guzzle_magic.runtime.session import Session

if TYPE_CHECKING:
    from guzzle_magic.commands.sql import QueryResult
    from guzzle_magic.orchestration.build.results import BuildResult
    from guzzle_magic.orchestration.results import NewBatches, ParentResult
    from guzzle_magic.runtime.results import RunResult


class Guzzle:
    """A home, from Python. A failure raises a `GuzzleError`; a failed run's has the run as `result`."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        environment: str | None = None,
        compute: str | None = None,
        listener: Listener = ignore,
    ) -> None:
        """`compute` names a Spark compute; "embedded" forbids falling back to Spark."""
        self.home = Home.find(home).root
        self._defaults = {k: v for k, v in {"environment": environment, "guzzle.spark.name": compute}.items() if v}
        self._listener = listener

    def run_job(self, name: str, /, **parameters: object) -> RunResult:
        return self._call("run job", {"name": name}, parameters)

    def preview_job(self, name: str, /, **parameters: object) -> RunResult:
        return self._call("preview job", {"name": name}, parameters)

    def run_job_group(self, name: str, /, **parameters: object) -> ParentResult:
        return self._call("run job_group", {"name": name}, parameters)

    def build(self, *selectors: str, **options_and_parameters: object) -> BuildResult:
        """Runs the jobs that are out of date. The options are `dry_run`, `full_refresh` and `parallel`."""
        return self._call("build", {"selector": selectors}, options_and_parameters)

    def init_batch(self, **context_and_dates: object) -> NewBatches:
        return self._call("init batch", {}, context_and_dates)

    def run_stage(self, *stages: str, **context_and_parameters: object) -> ParentResult:
        """With no stages named, all of the context's."""
        return self._call("run stage", {"stage": ",".join(stages)} if stages else {}, context_and_parameters)

    def sql(self, query: str, /, endpoint: str | None = None, **parameters_and_frames: object) -> QueryResult:
        """A DataFrame that is given as `orders=frame` is the table `{{orders}}`."""
        from guzzle_magic.loading.frames import is_frame

        parameters = {name: value for name, value in parameters_and_frames.items() if not is_frame(value)}
        return self._call("sql", {"query": query, "endpoint": endpoint}, parameters, parameters_and_frames)

    def load(self, frame: object, table: str, /, **options_and_parameters: object) -> RunResult:
        """Loads pandas, Polars, Arrow or Spark rows. A table that exists needs an `operation`."""
        lists = {name: value for name, value in options_and_parameters.items() if isinstance(value, list | tuple)}
        others = {name: value for name, value in options_and_parameters.items() if name not in lists}
        return self._call("load", {"frame": "{{frame}}", "table": table, **lists}, others, {"frame": frame})

    def command(self, *words: str | os.PathLike[str], cell: str | None = None) -> Any:
        """Any command, by the words that follow `guzzle`."""
        return call(self._session(), Line.of([os.fspath(word) for word in words]), cell)

    def _call(
        self, name: str, placed: dict[str, Any], parameters: dict[str, object], variables: Mapping[str, object] = {}
    ) -> Any:
        named = {key: str(value) for key, value in parameters.items() if value is not None}
        return call_by_name(replace(self._session(), variables=variables), name, placed, named)

    def _session(self) -> Session:
        return Session(self.home, self._defaults, self._listener)
