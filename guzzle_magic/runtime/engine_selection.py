"""Chooses the engine for a piece of work, and falls back to Spark for SQL that needs it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

from guzzle_magic.config.home import Folder
from guzzle_magic.config.validation import validate
from guzzle_magic.engines.spark.profile import DEFAULT_PROFILE, SIZING, SparkProfile
from guzzle_magic.engines.spark.sessions import active_session, session_for, why_no_local_spark
from guzzle_magic.errors import GuzzleError, SqlError, UncertainSqlError, UnsupportedSql, UsageError, listing
from guzzle_magic.plugins.engines import Engine
from guzzle_magic.runtime.scope import SPARK, Scope
from guzzle_magic.system.host import is_on_databricks

T = TypeVar("T")
NAME = "guzzle.spark.name"
EMBEDDED = "embedded"


def open_engine(timezone: str, profile: SparkProfile | None = None) -> Engine:
    """Spark where there is a profile, and otherwise the embedded engine."""
    if profile is None:
        from guzzle_magic.engines.embedded import database

        database.start_opening()
        from guzzle_magic.engines.embedded.engine import EmbeddedEngine

        return EmbeddedEngine(timezone)
    from guzzle_magic.engines.spark.engine import SparkEngine

    return SparkEngine(session_for(profile), timezone)


def _why_spark(error: BaseException) -> str:
    """Empty unless Spark might succeed. An uncertain error counts also after a caller has put it in other words."""
    if isinstance(error, UnsupportedSql):
        return f"the embedded engine does not run {error.construct}."
    if isinstance(error, UncertainSqlError):
        return f"the embedded engine could not: {error.what}"
    return _why_spark(error.__cause__) if isinstance(error.__cause__, SqlError) else ""


class EngineSelector:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._engine: Engine | None = None
        self.notes: list[str] = []
        self.engine_name = EMBEDDED
        self._usual = scope.home.settings.default_spark or DEFAULT_PROFILE

    def run(self, work: Callable[[Engine], T], can_start_over: Callable[[], bool] = lambda: True) -> T:
        """Work is repeated on Spark only if `can_start_over` says that it has changed nothing so far."""
        chosen, usual = self._scope.parameters.get(NAME), self._usual
        if chosen not in (None, EMBEDDED) or (chosen is None and is_on_databricks()):
            return self._run_on(self._profile(chosen or usual), work)
        try:
            self.notes = [f"The embedded engine ignores {listing(names)}." for names in [self._overrides()] if names]
            return self._run_on(None, work)
        except GuzzleError as error:
            if not (reason := _why_spark(error)):
                raise
            profile = self._profile(usual)
            if chosen == EMBEDDED or not can_start_over():
                remedy = f"run it on Spark with {NAME}={usual}."
            elif not (profile.remote or active_session()) and (missing := why_no_local_spark()):
                remedy = f"let it run on Spark: {missing[0].lower()}{missing[1:]}"
            else:
                self.notes = [f"It ran on Spark, because {reason}"]
                return self._run_on(profile, work)
            if isinstance(error, UnsupportedSql):
                raise UnsupportedSql(
                    error.construct, where=error.where, cure=f"Rewrite that part, or {remedy}"
                ) from error
            error.cure = f"{error.cure} If the SQL is valid, {remedy}".lstrip()
            raise

    def spark_session(self) -> Any:
        """The session that this work would use on Spark."""
        chosen = self._scope.parameters.get(NAME)
        return session_for(self._profile(self._usual if chosen in (None, EMBEDDED) else str(chosen)))

    def cancel(self) -> None:
        with suppress(Exception):  # The engine may be closing.
            if self._engine:
                self._engine.cancel()

    def _run_on(self, profile: SparkProfile | None, work: Callable[[Engine], T]) -> T:
        self.engine_name = "spark" if profile else EMBEDDED
        with closing(open_engine(self._scope.environment.timezone, profile)) as self._engine:
            return work(self._engine)

    def _overrides(self) -> dict[str, str]:
        parameters = self._scope.parameters
        names = (name for name in parameters.unresolved() if name.startswith(SPARK) and name != NAME)
        return {name: str(parameters.get(name)) for name in names}

    def _profile(self, name: str) -> SparkProfile:
        home, profile = self._scope.home, SparkProfile()
        if name != DEFAULT_PROFILE or home.path_of(Folder.COMPUTE, name):
            try:
                profile = validate(SparkProfile, self._scope.connection_file(Folder.COMPUTE, name), self._scope.reading)
            except UsageError as error:
                known = listing([EMBEDDED, DEFAULT_PROFILE, *home.files(Folder.COMPUTE)], most=20)
                raise UsageError(error.what, cure=f"Choose from: {known}.") from error
        overrides = {name.removeprefix(SPARK): value for name, value in self._overrides().items()}
        settings = profile.settings | {SIZING.get(key, f"spark.{key}"): value for key, value in overrides.items()}
        return SparkProfile(remote=profile.remote, master=profile.master, config=settings)
