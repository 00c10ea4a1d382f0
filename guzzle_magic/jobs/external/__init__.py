"""External: work that another program or service does."""
