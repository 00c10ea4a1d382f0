"""Decides which jobs run, and in what order: single jobs, groups, batches, schedules and uploads.

Start with `job_runner.run_job`. `groups` runs a group of jobs, and `stages` runs a batch's groups date by date.
"""
