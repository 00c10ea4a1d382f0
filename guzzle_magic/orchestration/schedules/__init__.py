"""Schedules: their files, and when each fires."""
