"""Job groups, batches and stages."""
