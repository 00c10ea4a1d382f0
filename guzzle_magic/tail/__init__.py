"""`guzzle tail`: loads arriving files by rule, exactly once, into Delta or BigQuery."""
