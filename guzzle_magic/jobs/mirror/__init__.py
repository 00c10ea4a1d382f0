"""The mirror job type, which keeps copies of a database's tables equal to them."""
