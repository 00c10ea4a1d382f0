"""Run history and load state."""
