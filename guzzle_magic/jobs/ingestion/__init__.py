"""Ingestion: files or a table, checked row by row, into a table."""
