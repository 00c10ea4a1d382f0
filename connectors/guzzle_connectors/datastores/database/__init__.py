"""Relational databases, as sources and as targets."""
