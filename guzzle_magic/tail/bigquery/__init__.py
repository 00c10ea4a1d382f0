"""The BigQuery destination: jobs whose ids make them safe to repeat."""
