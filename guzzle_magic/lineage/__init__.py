"""Where tables and columns come from and go, worked out from the jobs' files."""
