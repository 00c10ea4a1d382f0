"""What every run needs: the session, its record, an engine, cancellation. Start with `run_lifecycle`."""
