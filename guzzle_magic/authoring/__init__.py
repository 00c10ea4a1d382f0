"""Making and changing a home's files: the editors' back end, Excel mappings, migration from Guzzle, and job tests."""
