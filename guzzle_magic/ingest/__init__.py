"""What jobs, `tail` and repairs share to turn files into rows. `file_tracking` decides which files are new."""
