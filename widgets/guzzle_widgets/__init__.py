"""Notebook forms. Start with `command` (`%guzzle ui`), then `desk`, through which each form calls commands."""
