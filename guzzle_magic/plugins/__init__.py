"""What a plugin implements, what it is given, and how it is found."""
