"""Tests of jobs: fixture rows in, expected rows out. `cases` is the file's model; start with `runner.run_tests`."""
