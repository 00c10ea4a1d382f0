"""The Delta destination: ingestion's readers, checks and ledger, driven by a rule."""
