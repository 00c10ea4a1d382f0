"""Copies a Guzzle home into one that runs here, and reports the differences. Start with `home_copy.migrate`."""
