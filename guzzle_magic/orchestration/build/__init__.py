"""`build`: runs the jobs that are out of date, in dependency order."""
