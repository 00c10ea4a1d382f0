"""Table and column lineage, read from the jobs' files without running them.

Start with `trace.trace`. `graph` links jobs by their tables, `columns` follows columns through them, and `metadata` and
`atlas` export the result. `overview` adds each job's state to the graph, which it reads through `outline`.
"""
