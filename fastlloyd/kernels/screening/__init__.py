"""Cheap codes of rows and centres, and the proved bounds that rule centres out."""
