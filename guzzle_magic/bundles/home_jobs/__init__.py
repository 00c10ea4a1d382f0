"""Runs a home on Databricks: runner notebooks, and a bundle of jobs that call them. See `bundle.write_bundle`."""
