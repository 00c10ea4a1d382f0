"""The BigQuery destination. Its jobs have fixed ids, so they are safe to repeat. Start at `batch_writer.py`."""
