"""The Delta destination, which uses ingestion's readers, checks and ledger. Start at `batch_writer.py`."""
