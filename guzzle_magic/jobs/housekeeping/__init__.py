"""The housekeeping job, which deletes or archives the dates that no retention strategy keeps. Start at `run`."""
