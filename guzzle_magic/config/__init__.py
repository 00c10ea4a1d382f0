"""The home folder: its files, their parameters and their errors."""
