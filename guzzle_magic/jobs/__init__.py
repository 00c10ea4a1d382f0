"""The job types: ingestion, processing, recon, constraint checks, housekeeping and external.

Start at `base.Job`, which each type subclasses. `processing` is the shortest example.
"""
