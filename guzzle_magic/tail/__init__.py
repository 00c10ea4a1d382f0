"""`guzzle tail`: loads arriving files by rule, exactly once, into Delta, BigQuery or a plugin's destination.

Start at `loader.py`, the main loop. `rules.py` is the rule format, `history.py` what has been loaded, and
`destinations.py` what a destination implements.
"""
