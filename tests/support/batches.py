"""Groups and contexts for a test home, and a job type that does what the test tells it to."""

import threading

import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.errors import DataError
from guzzle_magic.jobs.base import Job

PATIENCE = 120
"""Seconds to wait for what is sure to happen."""


def group(home, name, jobs, **keys):
    return home.conf(f"default/batch-config/job-groups/{name}", {**keys, "jobs": jobs})


def contexts(home, *mappings):
    return home.conf("default/batch-config/common", {"context_stage_mappings": list(mappings)})


def failure(call, *arguments, **parameters):
    with pytest.raises(GuzzleError) as caught:
        call(*arguments, **parameters)
    return caught.value


def outcomes(result):
    return {child["label"]: child["status"] for child in result.children}


def grid(home, *words):
    """Each batch's day of the month, its status and its stages' statuses, oldest first."""
    batches = home.guzzle.command("batches", *words).batches[::-1]
    return [(batch.business_date.day, batch.status, *batch.stages.values()) for batch in batches]


class Script:
    """Records the runs of scripted jobs. `actions` maps a job, or (job, day), to a function of the run's context."""

    def __init__(self, home):
        self.home, self.actions, self.contexts = home, {}, []
        self.arrived, self.released = threading.Event(), threading.Event()
        script = self

        class ScriptedJob(Job):
            def reads(self):
                return iter(())

            writes = sql_texts = reads

            def run(self, context):
                script.contexts.append(context)
                name, actions = context.run.name, script.actions
                if action := actions.get((name, context.business_date.day), actions.get(name)):
                    action(context)

        self.job_type = ScriptedJob

    def jobs(self, *names):
        for name in names:
            self.home.job(name, {"job": "scripted"})

    def take(self, with_days=False):
        """The jobs that ran since the last call."""
        ran, self.contexts = self.contexts, []
        return " ".join(f"{c.run.name}{c.business_date.day if with_days else ''}" for c in ran)

    @staticmethod
    def fail(context):
        raise DataError("It broke.")

    def pause(self, context):
        self.arrived.set()
        while not self.released.wait(0.01):
            context.progress("pausing")
