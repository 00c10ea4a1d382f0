"""The engine that needs no JVM: DuckDB computes, `deltalake` keeps the log."""
