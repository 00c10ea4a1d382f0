"""The REST API, and the processes that work off its queue and fire the schedules."""
