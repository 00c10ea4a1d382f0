"""Lakeflow Connect sources."""
