"""Converts source-to-target mapping workbooks to processing jobs, and back.

Importing starts at `workbook_import.import_workbook`, and exporting at `job_to_sheet.export_jobs`.
"""
