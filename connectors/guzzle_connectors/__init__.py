"""The built-in formats and datastores. They register through entry points, as any plugin does."""
