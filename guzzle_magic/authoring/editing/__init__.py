"""Reads, checks and saves a home's files for forms and editors. Start with `kinds`, then `saving.save_file`."""
