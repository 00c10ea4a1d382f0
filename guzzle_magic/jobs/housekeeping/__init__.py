"""Housekeeping: deletes or archives the dates that no retention strategy keeps."""
