"""Finds the jobs that retried rejects have outdated, and the builds that bring them up to date."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from guzzle_magic.errors import GuzzleError, listing
from guzzle_magic.next_steps import NextStep
from guzzle_magic.orchestration.build.project import Project
from guzzle_magic.orchestration.results import short_date
from guzzle_magic.repair.past_runs import PastRuns
from guzzle_magic.repository.records import Run

BUILD = "Build what is out of date"


def builds_after_retry(past: PastRuns, origins: Sequence[Run], is_latest: bool) -> tuple[list[str], list[NextStep]]:
    """Notes and steps for the jobs that read what `origins` loaded. `is_latest` says that no run has loaded since."""
    with suppress(GuzzleError):  # The rows are in, whatever is wrong with other jobs' files.
        job, environment = origins[0].name, origins[0].environment
        project = Project(past.scope(origins[-1]))
        jobs = {name: project.jobs[name] for name in project.select([f"{job}+"]) if name != job}
        dated = [name for name, one in jobs.items() if any("business_date" in used for used in one.parameters)]
        # An append would double its rows, and an overwrite for an earlier date would take its table back in time.
        by_hand = [name for name, one in jobs.items() if one.effect == "append"]
        by_hand += [name for name in dated if not (is_latest or jobs[name].accumulates)]
        names = [name for name in jobs if name not in by_hand]
        notes = [f"These jobs read the table, and have not seen the new rows: {listing(jobs)}."] * bool(jobs)
        if by_hand:
            notes.append(f"A build cannot correct {listing(by_hand)}. For that, correct the file and use `replay`.")
        dated = [name for name in dated if name in names]
        if dated and not is_latest:
            notes.append(f"Built for an earlier date, {listing(dated)} merges that date's rows over any newer ones.")
        words, dates = ["build", *names, f"environment={environment}"], sorted({run.business_date for run in origins})
        steps = [
            NextStep(f"{BUILD} for {date}" if len(dates) > 1 else BUILD, [*words, f"business_date={date}"])
            for date in map(short_date, dates if dated else ())
        ] or [NextStep(BUILD, words)]
        return notes, steps if names else []
    return [], []
