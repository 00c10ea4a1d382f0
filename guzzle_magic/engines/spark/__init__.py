"""The Spark engine. It uses only what Spark Connect and Databricks serverless allow."""
