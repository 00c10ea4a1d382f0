"""Copies a Guzzle home into one that runs here, and says what differs."""
