"""Schedules. `schedule_file` reads their files, and `scheduler.fire_due` starts the runs that are due."""
