"""What commands return, and how it is shown as text, HTML or a picture. Start with `results`."""
