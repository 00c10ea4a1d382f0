"""An example plugin. docs/plugins.md in guzzle-magic explains it."""
