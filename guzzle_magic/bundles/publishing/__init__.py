"""Deploys a bundle through the Databricks SDK, which has no bundle API of its own."""
