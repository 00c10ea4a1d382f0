"""Relational databases, as sources and as targets.

Start at `store.py`. Reads go through `query_reader.py` and writes through `target.py`. What differs between databases
is in `vendors`.
"""
