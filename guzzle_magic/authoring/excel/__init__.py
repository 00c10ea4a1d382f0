"""Source-to-target mapping workbooks: to processing jobs, and back."""
