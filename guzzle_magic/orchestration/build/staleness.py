"""Decides whether a job is out of date, where the quick test cannot say that it is up to date."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from guzzle_magic.config.business_dates import date_text
from guzzle_magic.config.home import Folder
from guzzle_magic.config.parameters import Layer
from guzzle_magic.errors import DataError, listing
from guzzle_magic.ingest.file_tracking import has_same_bytes
from guzzle_magic.jobs.base import Job
from guzzle_magic.loading.comments import set_comments
from guzzle_magic.loading.context import RunContext
from guzzle_magic.loading.destination import Destination
from guzzle_magic.orchestration.build.definitions import job_parameters, value_digests
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.build.records import BuildRecord, InputChange, Observation, deferred_address
from guzzle_magic.orchestration.build.results import UNBUILT, UNCHANGED_THERE, Action, Decision
from guzzle_magic.orchestration.build.tables import TableReader
from guzzle_magic.plugins.engines import has_rows
from guzzle_magic.plugins.formats import SourceFile
from guzzle_magic.repository.records import Load


class Assessment:
    """One job, with its inputs as they are now."""

    def __init__(self, project: Project, job: Job, context: RunContext) -> None:
        self._project, self._job, self._context = project, job, context
        self._definition = definition = project.jobs[context.run.name]
        self._resources = {one.key: one for one in definition.inputs}
        self._readers = {one.key: TableReader(context, one, definition.columns) for one in definition.inputs}
        self._first_definition = ""
        self._is_unedited = False
        self.input_change: InputChange | None = None
        """Set if the job may be refreshed incrementally."""
        self.unfinished: Load | None = None
        """A load that has committed, but whose run did not get through its child tables and post SQL."""

    def record(self) -> BuildRecord:
        """What to store with the load. Checksums let an append know its input again after a VACUUM."""
        definition = self._definition
        if definition.effect in ("append", "merge") and not definition.always_runs:
            for key in self._inputs:
                self._add_checksum(key)
        inputs = {key: seen for key, seen in self._inputs.items() if seen}
        first = self._first_definition
        return BuildRecord(definition.digest, definition.parameters, inputs, None, first, definition.descriptions)

    def decide(self) -> Decision:
        section = self._job.full_target
        assert section
        # Nothing is written here, so the table may also be a view.
        properties = section.properties.model_copy(update={"overwrite_schema": True})
        with Destination.open(self._context, section.model_copy(update={"properties": properties})) as destination:
            if destination.target.state is None:
                return self._decide_without_table()
            last = destination.ledger.last_load() or self._last_under_another_name(destination)
            record = BuildRecord.of(last)
            self._is_unedited = record is not None and record.definition == self._definition.digest
            self._note_edits(record)
            reason = self._why_run(destination, last, record)
            unchanged = "What it reads is unchanged."
            if not reason:
                if set_comments(self._context, destination.target, destination.ledger, self._job.descriptions):
                    unchanged = "Only its comments were out of date."
                last = destination.ledger.last_load() or last
            if not reason and last and self._was_appended_before(destination) in (None, last.load_id):
                self._confirm(last)
        action = Action.RUN if reason else Action.UP_TO_DATE
        return Decision(action, reason or unchanged, bool(self._first_definition))

    @cached_property
    def _inputs(self) -> dict[str, Observation | None]:
        """None for one that cannot be told, as a view whose job is gone."""
        project = self._project

        def observe(key: str) -> Observation | None:
            resource, reader = self._resources[key], self._readers[key]
            return None if project.address(resource) not in project.writers and reader.is_view() else reader.observe()

        return {key: observe(key) for key in self._resources}

    @cached_property
    def _own_table(self) -> TableReader:
        assert self._definition.target
        return TableReader(self._context, self._definition.target)

    def _last_under_another_name(self, destination: Destination) -> Load | None:
        """An append that was renamed takes over the loads of a job that is gone."""
        if self._definition.effect != "append":
            return None
        home = self._context.home
        jobs = {home.settings.former_names.first("job", name) for name in home.files(Folder.JOB)}
        loads = (load for load in reversed(destination.ledger.loads()) if load.operation == "append" and load.job)
        return next((load for load in loads if load.job not in jobs and BuildRecord.of(load)), None)

    def _decide_without_table(self) -> Decision:
        scope = self._project.scope
        address = deferred_address(scope, self._definition)
        if (record := BuildRecord.of(self._context.repository.latest_load(self._context.state_name, address))) is None:
            return Decision(Action.RUN, UNBUILT)
        if record.matches(self._definition, self._inputs, self._own_table.observe()):
            return Decision(Action.UP_TO_DATE, UNCHANGED_THERE.format(scope.environment.defer))
        what = "What it reads" if record.definition == self._definition.digest else "Its definition"
        return Decision(Action.RUN, f"{what} is not as in {scope.environment.defer}.")

    def _why_run(self, destination: Destination, last: Load | None, record: BuildRecord | None) -> str:
        """Empty if the job is up to date."""
        definition = self._definition
        if destination.ledger.unrecorded_version() is not None and definition.effect == "append":
            raise self._doubt("The job has appended to its table through another repository")
        if last is None:
            return "It has not loaded this table."
        if self._has_no_files_left() and not (record and self._changed_parameters(record)):
            return ""
        if definition.effect in ("append", "merge"):
            return self._why_repeat(destination, last, record or self._reconstructed(last))
        if record is None:
            return "Its last run was not part of a build."
        if record.table is None:
            return "Its last run did not end well."
        if record.definition != definition.digest:
            names = self._changed_parameters(record)
            return f"The value of {listing(names)} has changed." if names else "Its definition has changed."
        # A view stores no rows, so new rows below it are a change only to its readers.
        if definition.effect != "view" and (changed := self._changed_inputs(destination, record)):
            return changed
        if (table := self._own_table.observe()) is None:
            return "A database cannot tell whether its table has changed." * (definition.effect != "track")
        if definition.effect != "track" and not record.table.is_at(table):
            is_same = self._own_table.has_same_rows(record.table, table)
            return "" if is_same else "Its table was changed by something else."
        return ""

    def _why_repeat(self, destination: Destination, last: Load, record: BuildRecord | None) -> str:
        """For an append or a merge, which only other input makes out of date."""
        if record is None:
            return "Its state was reset."
        if record.table and not record.table.is_at(self._own_table.observe()) and self._was_emptied(destination):
            return "Its table was emptied."
        if names := self._changed_parameters(record):
            reason = f"The value of {listing(names)} has changed."
        elif self._inputs and not self._inputs.keys() & record.inputs.keys():
            reason = "It reads from elsewhere."
        else:
            reason = self._changed_inputs(destination, record)
        if reason:
            return "" if self._was_appended_before(destination) else reason
        has_more_steps = destination.section.child_tables or any("post_sql" in t.key for t in self._job.sql_texts())
        if record.definition and record.table is None and has_more_steps:
            self.unfinished = last
            return "Its last run stopped after the commit."
        return ""

    def _was_emptied(self, destination: Destination) -> bool:
        is_versioned = self._own_table.observe() is not None
        return is_versioned and not has_rows(self._context.engine, destination.target.rows())

    def _changed_parameters(self, record: BuildRecord) -> list[str]:
        now = self._definition.parameters
        return [name for name, value in record.parameters.items() if now.get(name, value) != value]

    def _changed_inputs(self, destination: Destination, record: BuildRecord) -> str:
        effect = self._definition.effect
        for key, now in self._inputs.items():
            resource, old = self._resources[key], record.inputs.get(key)
            if effect in ("append", "merge") and self._project.is_view(resource):
                continue  # The view's query is part of the job's definition, and its tables are among the inputs.
            if now is None:
                return f"Whether {resource.name} has changed cannot be told."
            if old and old.is_at(now):
                self._inputs[key] = old if self._is_unedited else now
            elif effect in ("append", "merge") and old is None:
                continue  # A new input is a change to its definition.
            elif resource.kind == "files":
                if effect == "track" or not self._has_same_files(destination):
                    return "Its files have changed."
            elif old is None or effect == "track" or not self._has_same_rows(key, old):
                if effect == "replace":
                    self.input_change = InputChange(resource, record, self.record())
                return f"{resource.name} has changed."
        return ""

    def _has_same_rows(self, key: str, old: Observation) -> bool:
        if self._project.is_view(self._resources[key]):
            return False
        reader, now = self._readers[key], self._inputs[key]
        assert now
        if (is_same := reader.has_same_rows_by_log(old, now)) is not None:
            if is_same:  # The checksum still holds, and may have to stand in for this version after a VACUUM.
                self._inputs[key] = replace(old, mark=now.mark, version=now.version) if self._is_unedited else now
            return is_same
        now = self._add_checksum(key)
        assert now
        is_same = reader.has_same_rows_by_checksum(old, now, on_shared_columns=self._definition.accumulates)
        if is_same is None and self._definition.effect == "append":
            raise self._doubt(f"The version of {self._resources[key].name} that the job last appended is gone")
        return bool(is_same)

    def _add_checksum(self, key: str) -> Observation | None:
        if (seen := self._inputs[key]) and not self._project.is_view(self._resources[key]):
            self._inputs[key] = self._readers[key].with_checksum(seen)
        return self._inputs[key]

    def _was_appended_before(self, destination: Destination) -> int | None:
        """The latest load that had the present input. Pre SQL may have deleted an earlier one's rows."""
        if self._definition.effect != "append" or destination.section.properties.pre_sql:
            return None
        now = _contents(self.record())
        own = (load for load in reversed(destination.ledger.loads()) if load.job == self._context.state_name)
        return next((load.load_id for load in own if (old := BuildRecord.of(load)) and _contents(old) == now), None)

    def _reconstructed(self, last: Load) -> BuildRecord | None:
        """What a run outside any build found, from its parameters and from its inputs' logs."""
        repository = self._context.repository
        if (run := repository.run(last.job_instance_id)) is None:
            if last.version != last.base_version and self._definition.effect == "append":
                raise self._doubt("The run that last appended to its table is no longer in the history")
            return None
        then = job_parameters(self._project.scope, run.name)
        date = Layer("", {"business_date": date_text(run.business_date)})
        own, *others = then.layers
        layers = [own, date, *repository.run_layers(run.job_instance_id), *others]
        values = value_digests(replace(then, layers=layers), list(self._definition.parameters))
        gone = Observation("", 0)
        inputs = {
            key: reader.at_time(run.start_time) or gone if self._resources[key].kind == "table" else gone
            for key, reader in self._readers.items()
        }
        return BuildRecord("", values, inputs)

    @cached_property
    def _files(self) -> list[SourceFile]:
        from guzzle_magic.jobs.ingestion.file_handling import matching_files

        return matching_files(self._job.source, self._context)  # type: ignore[attr-defined]

    def _has_no_files_left(self) -> bool:
        """Whether the job archives its files, and no new one has come."""
        properties = getattr(getattr(self._job, "source", None), "properties", None)
        return getattr(properties, "processed_file_path", None) is not None and not self._files

    def _has_same_files(self, destination: Destination) -> bool:
        loaded = {delivery.path: delivery for delivery in destination.ledger.last_deliveries()}
        files = {self._context.home.relative(file.location): file for file in self._files}
        return files.keys() == loaded.keys() and all(has_same_bytes(files[path], loaded[path]) for path in files)

    def _note_edits(self, record: BuildRecord | None) -> None:
        definition = self._definition
        if record and definition.accumulates:
            is_edited = record.definition != definition.digest and not self._changed_parameters(record)
            first = record.first_definition or (record.definition if is_edited else "")
            self._first_definition = "" if first == definition.digest else first

    def _confirm(self, last: Load) -> None:
        """Records that the load still holds, so that the next build need not compare rows again."""
        if not self._context.is_preview:
            table = self._own_table.observe() or Observation("")
            self._context.repository.close_load(replace(self.record(), table=table).stored_in(last))

    def _doubt(self, what: str) -> DataError:
        name = self._context.run.name
        return DataError(
            f"{what}, so whether its input is new cannot be told. Nothing was loaded.",
            cure=f"`run job {name}` appends it, and `build {name} --full-refresh` starts the table again.",
        )


def _contents(record: BuildRecord) -> object:
    """Names are left out, so that an input is known again after it is renamed."""
    return record.parameters, sorted(one.checksum for one in record.inputs.values() if one.checksum)
