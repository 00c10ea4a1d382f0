"""Forms and live views for the notebook."""
