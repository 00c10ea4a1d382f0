"""The ways to call a command: `magic` (`%guzzle`), `cli`, `api` (the `Guzzle` class) and `rest`."""
