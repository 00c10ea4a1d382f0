"""Files as bytes: their names, scratch space, and writes that appear whole. It knows no format."""
