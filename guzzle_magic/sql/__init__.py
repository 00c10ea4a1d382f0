"""Spark SQL as text and trees: `types`, `parsing` and `quoting` are what most callers need. It runs nothing."""
