"""Spark SQL: its types, its syntax and its translation for DuckDB."""
