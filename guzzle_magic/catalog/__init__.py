"""The home's Delta tables, for `tables` and `docs`. Start at `inventory`."""
