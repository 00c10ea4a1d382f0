"""Kinds of endpoint."""
