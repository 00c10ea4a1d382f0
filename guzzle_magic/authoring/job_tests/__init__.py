"""Tests of jobs: fixture rows in, expected rows out."""
