"""Translates Spark SQL into DuckDB SQL that gives Spark's values and types, or refuses.

Every node and function has an explicit rule, which knows the Spark types of its arguments.
Whatever has no rule raises `UnsupportedSql`; nothing is passed through on trust.
"""
