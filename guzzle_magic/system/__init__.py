"""The operating system and the host: `threads`, `child_processes`, and waits that a stop can end."""
