"""The day after a load: undoing, replaying, retrying rejects and comparing tables."""
