"""Editors derived from Pydantic models. Start with `files`; `sections` lays a model out as fields."""
