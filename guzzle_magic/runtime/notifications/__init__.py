"""Notifies people of failures, warnings and missed deadlines. Start with `outcomes`; `delivery` sends."""
