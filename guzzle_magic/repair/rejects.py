"""Shows, exports and retries a job's rejects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from guzzle_magic.config.parameters import Layer
from guzzle_magic.display.blocks import Block, Facts, Grid, Heading, Paragraph
from guzzle_magic.display.consent import Consent, Proposal, file_digest
from guzzle_magic.display.results import Advice, Message, Result
from guzzle_magic.errors import DataError, UsageError, counted, listing, nearest
from guzzle_magic.jobs.job_files import job_document, read_job
from guzzle_magic.loading.context import Report, RunContext, address_of, retry_name
from guzzle_magic.loading.destination import Destination, lock_of, locking
from guzzle_magic.loading.rejects import REJECT_ID
from guzzle_magic.loading.sections import Operation, TargetSection
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.parent_runs import run_again
from guzzle_magic.plugins.engines import POSITION, PROBLEM, Engine, FileInput, FileRead, Relation, count_rows, fetch
from guzzle_magic.plugins.formats import Expectations, Format, SourceFile, column_key
from guzzle_magic.plugins.registry import FORMATS
from guzzle_magic.repair.outdated_jobs import builds_after_retry
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repair.reject_retry import MOST_SHOWN, RejectRetry
from guzzle_magic.repair.results import RepairResult
from guzzle_magic.repair.stored_rejects import OPEN, STATUS, StoredRejects, with_reject_table
from guzzle_magic.repository.records import Load, Run, RunFilter, Status
from guzzle_magic.runtime.execution_context import ExecutionContext, supervised
from guzzle_magic.runtime.results import command_line
from guzzle_magic.runtime.run_lifecycle import RecordedRun
from guzzle_magic.runtime.session import Session
from guzzle_magic.sql.quoting import any_of, literal, quote, quote_all
from guzzle_magic.sql.types import STRING, Column
from guzzle_magic.storage.atomic_writes import write_files
from guzzle_magic.storage.spreadsheets import as_csv, as_xlsx

INFO_COLUMNS = ("_source_file", "_position", "_validation_error", "_raw_record")
"""Columns that inform the reader, and are not read back."""
_FORMATS = {".csv": "delimited", ".xlsx": "excel"}
_FORMULA_ESCAPE = r"^\'([=+@\\t\\r-])"
"""The apostrophe that keeps a spreadsheet from computing a CSV cell."""
T = TypeVar("T")
MOST_EXPORTED = 1_000_000
_RUNS_SEARCHED = 200
_IS_OPEN = f"{STATUS} = {literal(OPEN)}"
_TITLES = {"_source_file": "(file)", "_position": "(position)", "_validation_error": "(reason)"}


@dataclass(frozen=True)
class RejectFilter:
    job: str
    run_id: int | None
    """Only this run's rejects."""
    arguments: Mapping[str, str]


@dataclass(frozen=True, repr=False)
class RejectList(Result):
    heading: Heading
    fates: Mapping[str, int]
    rows: Grid
    advice: Advice | None = None

    @property
    def next_steps(self) -> Sequence[NextStep]:
        return self.advice.steps if self.advice else ()

    def blocks(self) -> Iterable[Block]:
        yield self.heading
        yield Facts(self.fates) if self.fates else Paragraph("None are stored.")
        yield from self.advice.blocks() if self.advice else ()
        if self.rows.rows:
            yield self.rows

    def to_json(self) -> Any:
        return [dict(zip(self.rows.columns, row, strict=True)) for row in self.rows.rows]


def show(session: Session, subject: RejectFilter, limit: int) -> RejectList:
    """One run's rejects, or the job's that are open. If none is, those of its latest run that has any."""

    def look(task: _JobRejects) -> RejectList:
        engine, stored = task.context.engine, task.stored
        heading = Heading(f"Rejects of {subject.job}", detail=f"run {subject.run_id}" if subject.run_id else "")
        if not task.run_ids:
            return RejectList(heading, {}, Grid((), ()))
        rows = stored.rows(task.run_ids)
        fates = dict(fetch(engine, f"SELECT {STATUS}, count(*) FROM {rows} GROUP BY 1 ORDER BY 2 DESC, 1"))
        is_open = OPEN in fates and not subject.run_id
        where = _IS_OPEN if is_open else f"_job_instance_id = {task.run_ids[-1]}"
        titles = _TITLES | ({} if is_open or len(fates) == 1 else {STATUS: "(fate)"})
        titles |= {name: name for name in (*stored.columns, *_raw_column(task, rows, where))}
        order = "ORDER BY _job_instance_id, _source_file, _position"
        found = fetch(engine, f"SELECT {quote_all(titles)} FROM {rows} WHERE {where} {order} LIMIT {limit}")
        grid = Grid(list(titles.values()), found, f"From {stored.table.name}", count_rows(engine, rows, where))
        return RejectList(heading, fates, grid, None if is_open else _advice_on_failed_run(task))

    return _with_rejects(session, subject, look, is_preview=True, only_reads=True)[1]


def export(session: Session, subject: RejectFilter, path: Path, consent: Consent) -> Result:
    format_of(path)
    consent.require_to_replace([path], "It may hold corrections.")

    def write(task: _JobRejects) -> Result:
        engine, rows = task.context.engine, task.stored.rows(task.run_ids) if task.run_ids else None
        if rows is None or not (total := count_rows(engine, rows, _IS_OPEN)):
            nothing = Message(f"{subject.job} has no open rejects, so nothing was written.")
            return _advice_on_failed_run(task) or nothing
        if total > MOST_EXPORTED:
            raise UsageError(f"{total:,} rejects are more than a sheet holds.", cure="Choose a run with run=ID.")
        header = [REJECT_ID, *_TITLES, *task.stored.columns, *_raw_column(task, rows, _IS_OPEN)]
        query = f"SELECT {quote_all(header)} FROM {rows} WHERE {_IS_OPEN} ORDER BY _job_instance_id, 2, 3"
        write_corrections(path, header, fetch(engine, query))
        chosen = {**subject.arguments, **({"run": str(subject.run_id)} if subject.run_id else {}), "file": str(path)}
        step = NextStep.of_line("Retry the corrected rows", command_line(["rejects", "retry", subject.job], chosen))
        return Advice(f"Wrote {counted(total, 'open reject')} to {path}. Correct the values there.", [step])

    return _with_rejects(session, subject, write, is_preview=True, only_reads=True)[1]


def _advice_on_failed_run(task: _JobRejects) -> Advice | None:
    """Set where the latest rejects are those of a run that loaded nothing, so that there is nothing to retry."""
    run = task.past.repository.run(task.run_ids[-1]) if task.run_ids else None
    if run is None or run.status is not Status.FAILED or run.job_instance_id in task.stored.loads:
        return None
    what = f"Run {run.job_instance_id} FAILED and loaded no rows, so its rejects cannot be retried one by one."
    return Advice(f"{what} Correct the file, and run the job again.", run_again(task.past.repository, run))


def retry(session: Session, subject: RejectFilter, path: Path | None, charset: str, consent: Consent) -> RepairResult:
    steps: list[NextStep] = []

    def plan_and_load(task: _JobRejects) -> Proposal | None:
        if task.context.is_preview:
            plan = _plan_retry(task, subject.job, path, charset)
            steps.extend(_follow_up(task, ()))
            return plan
        if consent.fingerprint is not None:
            trial = replace(task, context=replace(task.context, is_preview=True, report=Report()))
            consent.refuse_if_changed(_plan_retry(trial, subject.job, path, charset))
        steps.extend(_follow_up(task, _retry(task, path, charset)))
        return None

    work, plan = _with_rejects(session, subject, plan_and_load, is_preview=not consent.is_given)
    return RepairResult(work.run, work.report.artifacts, not consent.is_given, plan=plan, offered=steps)


def _follow_up(task: _JobRejects, retried: Sequence[Load]) -> Sequence[NextStep]:
    """Adds to the report what is left to do, and returns the steps. `retried` are the loads that gained rows."""
    report = task.context.report
    if not report.rows_read:
        advice = _advice_on_failed_run(task)
        report.notes.append(advice.message if advice else "No open reject is left to retry.")
        return advice.steps if advice else ()
    if not retried:
        return ()
    origins = [run for load in retried if (run := task.past.repository.run(load.job_instance_id))]
    notes, steps = builds_after_retry(task.past, origins, not any(_is_superseded(task, load) for load in retried))
    report.artifacts += map(Paragraph, notes)
    return steps


@dataclass(frozen=True)
class _JobRejects:
    context: RunContext
    past: PastRuns
    stored: StoredRejects
    run_ids: Sequence[int]


def _with_rejects(
    session: Session,
    subject: RejectFilter,
    step: Callable[[_JobRejects], T],
    *,
    is_preview: bool,
    only_reads: bool = False,
) -> tuple[RecordedRun, T]:
    """Runs `step` on the job's rejects, under the lock of the job's target. Reading waits for no lock."""

    def in_execution(execution: ExecutionContext) -> tuple[RecordedRun, T]:
        past, run = PastRuns(execution.home, execution.repository), None
        if subject.run_id is not None:
            run = execution.repository.run(subject.run_id)
            if run is None or execution.home.present_name(run.name) != subject.job:
                raise UsageError(f"{subject.job} has no run {subject.run_id}.", cure=f"See `runs name={subject.job}`.")
            execution = replace(execution, arguments={**execution.arguments, "environment": run.environment})
        work = RecordedRun(
            execution.with_layers(Layer("", {"job_config_name": subject.job})), retry_name(subject.job), "retry"
        )
        if run is None:  # The latest run's parameters stand in for those that the job needs and was not given.
            run = _latest_run(past, subject, work)
        scope = past.scope(run) if run else work.execution.scope(Layer("", {"job_instance_id": "0"}))
        job = with_reject_table(subject.job, read_job(job_document(execution.home, subject.job), scope.reading))

        def on_engine(context: RunContext) -> T:
            context = replace(context, parameters=scope.parameters, datastore=scope.datastore)
            repository, target = execution.repository, (job.target.endpoint, job.target.properties.place)
            with ExitStack() as held:
                if only_reads:
                    with repository.lock_if_free(lock_of(address_of(context, *target))) as has_lock:
                        stored = StoredRejects(context, repository, subject.job, job, has_lock)
                else:
                    held.enter_context(locking(context, *target))
                    stored = StoredRejects(context, repository, subject.job, job, has_lock=True)
                run_ids = [run_id for run_id in stored.run_ids() if subject.run_id in (None, run_id)]
                return step(_JobRejects(context, past, stored, run_ids))

        return work, work.carry_out(lambda active: work.on_engine(active, on_engine))

    return supervised(session, subject.arguments, in_execution, is_preview=is_preview)


def _latest_run(past: PastRuns, subject: RejectFilter, work: RecordedRun) -> Run | None:
    given = {name: value for name, value in subject.arguments.items() if not name.startswith("guzzle.")}
    given.pop("business_date", None)
    names = reversed(past.home.settings.former_names.all_of("job", subject.job))
    filters = (RunFilter(name=name, environment=work.run.environment) for name in names)
    runs = (run for wanted in filters for run in past.repository.runs(wanted, limit=_RUNS_SEARCHED))
    # A run that failed outright may have had wrong parameters, so it is passed over.
    usable = (run for run in runs if run.status.is_done or run.status is Status.UNDONE or run.rows_rejected)
    return next((r for r in usable if given.items() <= past.repository.run_parameters(r.job_instance_id).items()), None)


def _raw_column(task: _JobRejects, rows: Relation, where: str) -> list[str]:
    return ["_raw_record"] * bool(count_rows(task.context.engine, rows, f"{where} AND _raw_record IS NOT NULL"))


def _plan_retry(task: _JobRejects, job: str, path: Path | None, charset: str) -> Proposal | None:
    """`task` is a preview. None if no row would be loaded."""
    _retry(task, path, charset)
    report = task.context.report
    if not (passing := report.rows_read - report.rows_rejected):
        return None
    definition = job_document(task.context.home, job)
    facts = [task.run_ids, report.counts, report.rows_rejected, definition, path and file_digest(path)]
    question = f"Load {counted(passing, 'reject')} of {job}{f', as corrected in {path}' if path else ''}?"
    return Proposal(question, [*map(Paragraph, report.warnings + report.notes), *report.artifacts], facts)


def _retry(task: _JobRejects, path: Path | None, charset: str) -> list[Load]:
    """Returns the loads of which some rejects have passed."""
    context, stored, report = task.context, task.stored, task.context.report
    rows = stored.rows(task.run_ids) if task.run_ids else None
    corrections = read_corrections(context, path, stored.columns, charset) if path else None
    if corrections:
        report.notes += _check_corrections(context, corrections, rows, str(path))
    opened = fetch(context.engine, f"SELECT DISTINCT _job_instance_id FROM {rows} WHERE {_IS_OPEN}") if rows else []
    still_invalid: list[tuple[Any, ...]] = []
    retried: list[Load] = []
    origins = [load for run_id, load in stored.loads.items() if (run_id,) in opened]
    # A superseded row loads only if its key is absent, so the newest go first. Other rows go last and win.
    for origin in sorted(origins, key=lambda load: (_is_superseded(task, load), load.load_id), reverse=True):
        assert rows
        own = Report()
        still_invalid += _retry_run(replace(task, context=replace(context, report=own)), rows, origin, corrections)
        report.add(own.rows_read, own.rows_rejected, own.counts)
        report.warnings += own.warnings
        retried += [origin] * (own.rows_read > own.rows_rejected)
        report.artifacts += own.artifacts if len(opened) == 1 else []
    if not report.rows_read:
        return []
    passed = {"passed": report.rows_read - report.rows_rejected, "still invalid": report.rows_rejected}
    report.artifacts.insert(0, Facts({**passed, **{name: n for name, n in vars(report.counts).items() if n}}))
    if still_invalid:
        report.warnings.append(f"{counted(report.rows_rejected, 'row')} still invalid, and left open.")
        shown = Grid(["file", "position", "reason"], still_invalid[:MOST_SHOWN], "Still invalid", report.rows_rejected)
        report.artifacts.append(shown)
    return retried


def _retry_run(task: _JobRejects, rows: Relation, origin: Load, corrections: Relation | None) -> list[tuple[Any, ...]]:
    """Retries one run's rejects with that run's parameters and business date."""
    past, stored = task.past, task.stored
    run = past.repository.run(origin.job_instance_id)
    assert run
    job = with_reject_table(run.name, past.job(run))
    context = past.context(task.context, run)
    context = replace(context, run=replace(context.run, business_date=run.business_date))
    with job.checked(context) as context:
        destination = Destination(context, _for_single_rows(job.full_target))
        attempt = RejectRetry(job, destination, stored, rows, origin)
        attempt.run(corrections, is_superseded=_is_superseded(task, origin))
    return attempt.still_invalid


def _is_superseded(task: _JobRejects, origin: Load) -> bool:
    """Whether a run has loaded the table since."""
    later = task.stored.target_loads[task.stored.target_loads.index(origin) + 1 :]
    own_name = task.context.state_name
    others = (x for x in later if x.job not in ("", own_name))
    # A `state` command's record has neither a commit nor a run. An old load's run may have left the history.
    return any(x.version != x.base_version or task.past.repository.run(x.job_instance_id) for x in others)


def _for_single_rows(target: TargetSection) -> TargetSection:
    """The target for a retry. The rows are not a full snapshot, so nothing is overwritten or deleted."""
    operation = Operation.APPEND if target.operation is Operation.OVERWRITE else target.operation
    properties = target.properties.model_copy(update={"overwrite_schema": False})
    changes = {"operation": operation, "incremental": True, "allow_empty_source": True, "properties": properties}
    return target.model_copy(update=changes)


def _check_corrections(context: RunContext, corrections: Relation, rows: Relation | None, path: str) -> list[str]:
    known = f"SELECT {REJECT_ID}, {STATUS} FROM {rows}" if rows else f"SELECT '' AS {REJECT_ID}, '' AS {STATUS}"
    joined = f"{corrections} c LEFT JOIN ({known}) r ON r.{REJECT_ID} = c.{REJECT_ID}"
    if unknown := fetch(
        context.engine, f"SELECT c.{REJECT_ID} FROM {joined} WHERE {STATUS} IS NULL ORDER BY 1 LIMIT 3"
    ):
        raise DataError(
            f"These are not among the job's rejects: {listing(id_ for (id_,) in unknown)}. Nothing was loaded.",
            where=path,
            cure="If their file has been loaded again since, export afresh.",
        )
    closed = fetch(
        context.engine, f"SELECT {STATUS}, count(*) FROM {joined} WHERE NOT {_IS_OPEN} GROUP BY 1 ORDER BY 1"
    )
    return [f"Skipped {counted(count, 'row')} of the file ({fate})." for fate, count in closed]


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError("The name must end in .xlsx or .csv.", where=str(path))
    return _FORMATS[path.suffix.lower()]


def write_corrections(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    texts = [["" if value is None else str(value) for value in row] for row in rows]
    write_files({path: as_xlsx("rejects", header, texts) if format_of(path) == "excel" else as_csv(header, texts)})


def read_corrections(context: RunContext, path: Path, columns: Sequence[str], charset: str) -> Relation:
    """Reads REJECT_ID and the corrected columns, named as in the reject table."""
    engine = context.engine
    reader: Format = FORMATS.load(format_of(path)).model_validate({})
    if not path.is_file():
        raise UsageError("There is no such file.", where=str(path), cure="`rejects export` writes one.")
    known = {column_key(name): name for name in (*INFO_COLUMNS, REJECT_ID, *columns)}
    known = {column_key(f"'{name}"): name for name in columns} | known  # Headings are escaped too.
    opened = reader.open(SourceFile.local(path, str(path)), Expectations(charset, dict.fromkeys(known)))
    names = [known.get(column_key(column.name), column.name) for column in opened.schema]
    if REJECT_ID not in names:
        raise DataError(f"It has no column {REJECT_ID}.", where=str(path), cure="Start from `rejects export`.")
    for name in names:
        if names.count(name) > 1:
            raise DataError(f"It has two columns named '{name}'.", where=str(path), cure="Remove one.")
        # People add columns for remarks. But if a real column is missing, the unknown one may be its misspelling.
        if name not in known.values() and (missing := set(columns) - set(names)):
            raise DataError(f"The rejects have no column '{name}'.", where=str(path), cure=nearest(name, missing))
        if name not in known.values():
            context.report.notes.append(f"Not loaded: the file's column {name}.")
    request = FileRead([FileInput(opened, range(len(names)))], tuple(Column(name, STRING) for name in names))
    rows = engine.stage(engine.read(request))
    _refuse_broken_lines(engine, rows, path)
    unescaped = "{}" if format_of(path) == "excel" else f"regexp_replace({{}}, '{_FORMULA_ESCAPE}', '$1')"
    values = [f"{unescaped.format(quote(name))} AS {quote(name)}" for name in names if name in columns]
    return engine.view(f"SELECT {', '.join([f'lower(trim({REJECT_ID})) AS {REJECT_ID}', *values])} FROM {rows}")


def _refuse_broken_lines(engine: Engine, rows: Relation, path: Path) -> None:
    is_broken = any_of([f"{PROBLEM.name} IS NOT NULL", f"{REJECT_ID} IS NULL"])
    query = f"SELECT {POSITION.name}, {PROBLEM.name} FROM {rows} WHERE {is_broken} ORDER BY 1 LIMIT 1"
    for position, problem in fetch(engine, query):
        where = f"{path} line {position}" if position else str(path)
        raise DataError(f"{problem or f'The row has no {REJECT_ID}'}. Nothing was loaded.", where=where)
    if twice := fetch(engine, f"SELECT lower(trim({REJECT_ID})) FROM {rows} GROUP BY 1 HAVING count(*) > 1 LIMIT 3"):
        what = f"These rejects are there more than once: {listing(id_ for (id_,) in twice)}. Nothing was loaded."
        raise DataError(what, where=str(path), cure="Keep one row for each.")
