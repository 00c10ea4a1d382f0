"""What forms and editors need to know and do about a home's files."""
