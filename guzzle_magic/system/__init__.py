"""The operating system and the host: threads, child processes and waits that can be stopped."""
