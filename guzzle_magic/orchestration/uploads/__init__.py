"""Files that people upload: checked, perhaps approved, then loaded by an ingestion job. Start with `workflow`."""
