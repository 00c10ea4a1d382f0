"""Reads a home's configuration. Start with `home` (the files), then `model` (their keys) and `parameters`."""
