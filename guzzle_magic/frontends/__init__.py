"""The magic, the command line and the Python class: each parses, calls and shows."""
