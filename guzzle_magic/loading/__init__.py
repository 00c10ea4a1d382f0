"""Getting rows into a table: checks, rejects, change sets and recovery. It knows no engine."""
