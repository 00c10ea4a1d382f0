"""The `checks` that any job may have, and what the recon and constraint-check jobs share with them."""
