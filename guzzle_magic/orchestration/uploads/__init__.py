"""Files that people upload by hand: checked, perhaps approved, and then loaded by an ingestion job."""
