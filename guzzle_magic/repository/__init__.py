"""The repository: run history, batches, the record of loads and files, and locks.

`opening.open_repository` returns the `store.Store` for a home. `records` defines what it keeps, and `schema.sql` its
tables. It lives in SQLite, PostgreSQL or Delta, behind the two protocols in `backend`.
"""
