"""The ingestion job, which loads files, tables or web services into a table.

Start at `run.ingest`. `settings` is the job's file. `file_selection` chooses the files, `watermarks` chooses the rows
of an incremental load, and `source_load` validates and loads them.
"""
