"""Data quality checks, shared by any job's `checks`, constraint-check jobs and recon.

`section` is the `checks` section, `evaluation` runs it, and `violations` counts the rows that break a rule.
"""
