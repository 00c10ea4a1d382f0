"""The Spark engine; start at `engine.py`. It uses only what Spark Connect and Databricks serverless allow."""
