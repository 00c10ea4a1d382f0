"""The built-in datastores, one for each `technology` of an endpoint. `files.py` is a short one to start with."""
