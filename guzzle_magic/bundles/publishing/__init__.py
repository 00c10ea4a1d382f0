"""Deploys a bundle through the Databricks SDK, which has no bundle API of its own.

Start with `deployment.Deployment`. It reads a `definition`, makes a `plan`, and hands that to `apply`.
"""
