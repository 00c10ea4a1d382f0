"""The built-in file formats. Each `Format` is in the module of its name, and its reader in modules named after it."""
