"""Repairs after a load: `undo`, `replay`, `rejects` (show, export and retry) and `diff`.

Start with the module that is named after the command. Undo and replay share `rewind`, which restores the tables.
"""
