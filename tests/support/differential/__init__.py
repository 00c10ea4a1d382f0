"""Asks real Spark and the embedded engine the same questions, and lists where they disagree."""
