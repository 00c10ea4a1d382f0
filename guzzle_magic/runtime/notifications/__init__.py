"""Tells people of failures, warnings and missed deadlines."""
