"""Every command, declared once. Front ends only parse, call and show."""
