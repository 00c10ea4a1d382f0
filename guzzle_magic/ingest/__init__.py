"""Turns files into typed rows, for jobs, `tail` and repairs.

`file_tracking` decides which files are new, and which are duplicates. `file_columns` aligns their columns,
`type_inference` and `format_detection` work out types and date formats, and `rule_planning` derives the rules.
"""
