"""Puts rows into a table: validation, rejects, schema evolution, merges, SCD2 and crash recovery.

Start at `load.load`. All of it is Spark SQL, which either engine runs.
"""
