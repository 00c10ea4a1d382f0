"""The engine that needs no JVM: DuckDB computes, and `deltalake` keeps the Delta log.

Start at `engine.py`. Queries go through `translator`, other statements through `statements`, and writes through
`delta_target.py`.
"""
