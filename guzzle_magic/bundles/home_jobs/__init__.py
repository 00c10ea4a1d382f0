"""Runs a home on Databricks: the runner notebooks, and the bundle of jobs that call them."""
