"""Editors that are derived from the configuration's models."""
