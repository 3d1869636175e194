"""Finding near duplicates."""
