"""Job types, and how one job is read and run."""
