"""Every command, declared once for all front ends. `base` says how to declare one, and `dispatch` calls it."""
