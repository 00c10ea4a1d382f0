"""The REST API, with the workers that perform queued runs and fire schedules. Start with `server`, then `app`."""
