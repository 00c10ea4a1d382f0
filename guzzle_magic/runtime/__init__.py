"""What every run needs: session, parameters, engine, cancellation and notifications. Start with `run_lifecycle`."""
